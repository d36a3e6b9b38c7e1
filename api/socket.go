package api

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"respool/api/internal/codex"
	"respool/api/internal/gateway"
	"respool/api/internal/request"
	"respool/api/internal/socket"
	"respool/events"
	"respool/internal/tracing"
	"respool/store"
)

const (
	defaultMaxSockets     = 10_000
	defaultSocketLifetime = time.Hour
)

func (a *API) newSocketServer() *socket.Server {
	return socket.NewServer(socket.Config{
		Gateway: a.gateway, Memory: a.memory, Log: a.Log, Dialect: a.responses, Heartbeat: a.Heartbeat,
		MaxSockets: cmp.Or(a.MaxSockets, defaultMaxSockets), Lifetime: cmp.Or(a.SocketLifetime, defaultSocketLifetime),
	})
}

// upgradeOrList serves GET /responses, which is the address of the WebSocket too.
func (a *API) upgradeOrList(w http.ResponseWriter, r *http.Request) error {
	if !strings.Contains(strings.ToLower(r.Header.Get("Upgrade")), "websocket") {
		return a.listResponses(w, r)
	}
	return a.sockets.Serve(w, r, socket.Caller{
		Tenant: tenantOf(r),
		CheckKey: func() error {
			_, err := a.identify(r)
			return err
		},
		Accept: func(ctx context.Context, call *request.Call) (*gateway.Accepted, error) {
			return a.acceptFromSocket(r.WithContext(ctx), call)
		},
		Cancel:  func(id string) { a.cancelUnread(r, id) },
		Explain: func(err error) *events.Problem { return a.problemOf(r, err) },
	})
}

// acceptFromSocket accepts a call in the same way as a POST with the headers of the socket's handshake, but with no idempotency key.
func (a *API) acceptFromSocket(handshake *http.Request, call *request.Call) (*gateway.Accepted, error) {
	ctx, span := tracing.Start(tracing.Extract(handshake.Context(), handshake.Header), "create")
	defer span.End()
	call.Request.Trace = tracing.Parent(ctx)
	// Codex runs a call that an interrupt has cut, whatever its status, so it must not see one.
	if call.WholeCalls == nil && codex.Sent(handshake.Header) {
		call.WholeCalls = new(true)
	}
	a.applyDefaults(call, true)
	c := creation{api: a, r: handshake.WithContext(ctx), dialect: a.responses, call: call, keys: []*store.IdempotencyKey{nil}}
	if err := c.acceptAll(); err != nil {
		return nil, err
	}
	span.SetAttributes(tracing.Response(c.accepted[0].ID))
	return c.accepted[0], nil
}
