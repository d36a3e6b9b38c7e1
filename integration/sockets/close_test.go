package sockets

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestABrokenSocketIsLikeABrokenStream(t *testing.T) {
	t.Parallel()
	server, e, fleet := serve(t, "--resume-grace", "1h")
	s := server.Dial()
	begin(s, "stored", rig.Ask("pause stored"), events.TextDelta)
	begin(s, "unstored", rig.Ask("pause unstored", unstored), events.TextDelta)
	require.NoError(t, s.Conn.CloseNow())
	testkit.Receive(t, "the engine to be hung up on", e.asked(t, "pause unstored").Gone)

	resumed := server.Resume(s.Stream("stored"))
	e.open("pause stored")
	require.Equal(t, "one two", resumed.End().Output[0].Text())

	impatient := fleet.Start("api", "--resume-grace", "1ms").Dial()
	id := begin(impatient, "", rig.Ask("silence unread"), events.ResponseCreated)
	require.NoError(t, impatient.Conn.CloseNow())
	require.Equal(t, events.Cancelled, server.Settled(id).Status)
}

func TestDrain(t *testing.T) {
	t.Parallel()
	other, e, fleet := serve(t, "--resume-grace", "1h")
	api := fleet.Start("api", "--resume-grace", "1h", "--drain-timeout", "1h")
	idle, stored, notStored := api.Dial(), api.Dial(), api.Dial()
	id := begin(stored, "", rig.Ask("pause stored"), events.TextDelta)
	steer(t, stored, "", id, "keep me")
	begin(notStored, "", rig.Ask("pause unstored", unstored), events.TextDelta)
	notStored.Create("", rig.Ask("waiting"))
	notStored.Run("another", rig.Ask("hi")) // so the server has read the create before this one

	api.Signal(syscall.SIGTERM)
	require.Equal(t, websocket.StatusServiceRestart, idle.Closed())
	require.Equal(t, websocket.StatusServiceRestart, stored.Closed())
	requireReturned(t, stored, "", "successor_creation_failed", `"keep me"`)
	resumed := other.Resume(stored.Stream(""))
	e.open("pause stored")
	require.Equal(t, events.Completed, resumed.End().Status)

	requireError(t, notStored, "", 503, "server_restarting")
	notStored.Create("another", rig.Ask("too late"))
	requireError(t, notStored, "another", 503, "server_restarting")
	e.open("pause unstored")
	require.Equal(t, events.Completed, notStored.End("").Status)
	require.Equal(t, websocket.StatusServiceRestart, notStored.Closed())
	testkit.Until(t, "the API has exited", api.Exited)

	hasty := fleet.Start("api", "--drain-timeout", "0s")
	overdue := hasty.Dial()
	begin(overdue, "", rig.Ask("pause overdue", unstored), events.TextDelta)
	hasty.Signal(syscall.SIGTERM)
	require.Equal(t, websocket.StatusServiceRestart, overdue.Closed())
	testkit.Receive(t, "the engine to be hung up on", e.asked(t, "pause overdue").Gone)
	testkit.Until(t, "the API has exited", hasty.Exited)
}

func TestLifetime(t *testing.T) {
	t.Parallel()
	server, e, _ := serve(t, "--socket-lifetime", "2s")
	busy := server.Dial()
	busy.Create("", rig.Ask("pause old", unstored))
	busy.Create("", rig.Ask("waiting"))
	idle := server.Dial()
	require.Equal(t, websocket.StatusGoingAway, idle.Closed())
	requireError(t, idle, "", 400, "websocket_connection_limit_reached")

	requireError(t, busy, "", 400, "websocket_connection_limit_reached")
	e.open("pause old")
	require.Equal(t, events.Completed, busy.End("").Status, "a running response is not cut")
	require.Equal(t, websocket.StatusGoingAway, busy.Closed())
}

func TestKeysOriginsAndTheNumberOfSockets(t *testing.T) {
	t.Parallel()
	server, e, fleet := serve(t, "--max-sockets", "4")
	requireRefusal := func(c *rig.Client, status int, code string) {
		t.Helper()
		_, reply := c.TryDial()
		require.Equal(t, status, reply.Status)
		require.Equal(t, code, reply.Fault().Code)
	}
	requireRevoked := func(s *rig.Socket) {
		t.Helper()
		require.Equal(t, websocket.StatusPolicyViolation, s.Closed())
		requireError(t, s, "", 401, "invalid_api_key")
	}
	requireRefusal(server.With("Origin", "http://page.test"), http.StatusForbidden, "cross_origin")
	requireRefusal(server.With("Host", "rebound.test"), http.StatusForbidden, "foreign_host")
	keyless := server.With("Origin", server.URL).Dial()

	newKey := func(tenant string) string {
		return strings.TrimSpace(fleet.Run("keys", "create", "--tenant", tenant).Stdout)
	}
	key := newKey("acme")
	requireRevoked(keyless)
	requireRefusal(server.Client, http.StatusUnauthorized, "invalid_api_key")
	acme, other := server.With("Authorization", "Bearer "+key), server.With("X-Api-Key", newKey("other"))

	idle, streaming := acme.Dial(), acme.Dial()
	requireRefusal(acme, http.StatusTooManyRequests, "too_many_websockets")
	private := idle.Run("", rig.Ask("hi"))
	bystander := other.Dial()
	bystander.Create("", rig.Ask("hi", after(private.ID)))
	requireError(t, bystander, "", 400, "previous_response_not_found")

	begin(streaming, "", rig.Ask("pause revoked", unstored), events.TextDelta)
	require.Zero(t, fleet.Run("keys", "revoke", key).Code)
	requireRevoked(idle)
	requireRevoked(streaming)
	testkit.Receive(t, "the engine to be hung up on", e.asked(t, "pause revoked").Gone)
	bystander.Run("", rig.Ask("hi"))

	renewed := server.With("X-Api-Key", newKey("acme"))
	testkit.Until(t, "the closed sockets no longer count", func() bool {
		s, _ := renewed.TryDial()
		return s != nil
	})
}

// The shelf has 4 MiB, of which one chain may take half, and one tenant's waiting requests a quarter.
func TestMemory(t *testing.T) {
	t.Parallel()
	server, e, _ := serve(t, "--api-memory", "28")
	large := func(kibibytes int) string { return strings.Repeat("tide ", kibibytes<<10/5) }

	t.Log("a request that is too large to wait is refused")
	s := server.Dial()
	id := begin(s, "", rig.Ask("pause memory", unstored), events.TextDelta)
	s.Create("", rig.Ask(large(1100)))
	requireError(t, s, "", 429, "memory_budget_exceeded")
	sendSteer(s, id, fmt.Sprintf("%q", large(1100)))
	require.Equal(t, "too_many_pending_steers", s.Until("", steerFailed).Error.Code)
	e.open("pause memory")
	s.End("")

	t.Log("a chain that outgrows its bound is forgotten")
	first := s.Run("", rig.Ask(large(1100), unstored))
	second := s.Run("", rig.Ask(large(1100), unstored, after(first.ID)))
	require.Equal(t, events.Completed, second.Status)
	s.Create("", rig.Ask("hi", unstored, after(second.ID)))
	require.Contains(t, requireError(t, s, "", 400, "previous_response_not_found").Message, "memory")
}

func TestASlowReaderDelaysNobodyAndMissesNothing(t *testing.T) {
	t.Parallel()
	server, _, _ := serve(t)
	slow := server.Dial()
	id := begin(slow, "", rig.Ask("flood"), events.ResponseCreated)
	require.Equal(t, events.Completed, server.Settled(id).Status)
	server.Dial().Run("", rig.Ask("hi"))
	require.Len(t, slow.End("").Output[0].Text(), 2<<20)
}
