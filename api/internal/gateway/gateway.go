// Package gateway is what every dialect does with a call once it is in the
// common terms: find its model, resolve its history, accept it, and cancel it.
// It knows nothing of HTTP handlers or of any dialect's shapes.
package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"respool/api/internal/wire"
	"respool/events"
	"respool/internal/bus"
	"respool/projector/fold"
	"respool/replay"
	"respool/store"
)

const (
	// writeTimeout bounds a write that must not depend on the client staying.
	writeTimeout = 10 * time.Second
	// backstopGrace ends a response whose API died, and so could not cancel it at once.
	backstopGrace = 10 * time.Second
)

// A Gateway is safe for concurrent use.
type Gateway struct {
	Store *store.Store
	Bus   *bus.Bus
	Hub   *replay.Hub
	// ResumeGrace is how long a resumable foreground stream may go without a reader.
	ResumeGrace time.Duration
	// MaxQueue is how many responses may wait in one lane.
	MaxQueue int

	catalog   catalog
	queue     queue
	sealKey   atomic.Pointer[[]byte]
	fleetFold atomic.Pointer[cachedFoldVersion]
}

// A Prepared is a call that has been checked against its history and its model.
type Prepared struct {
	Prompt events.Prompt
	tenant string
	input  []events.Item
	// conversation is set for a call in one, which held the earlier items.
	// joining is the input as it will join them.
	conversation     *store.Conversation
	earlier, joining []events.Item
}

// Prepare resolves a call's history and checks that its model can serve it.
func (g *Gateway) Prepare(ctx context.Context, tenant string, call *wire.Call) (*Prepared, error) {
	model, err := g.Model(ctx, call.Request.Model)
	if err != nil {
		return nil, err
	}
	prepared := &Prepared{Prompt: events.Prompt{Request: call.Request}, tenant: tenant, input: call.Input}
	if call.Encrypt {
		if prepared.Prompt.Request.Seal, err = g.newSeal(ctx, tenant); err != nil {
			return nil, err
		}
	}
	if err := g.unseal(ctx, tenant, "input", call.Input); err != nil {
		return nil, err
	}
	if err := g.resolve(ctx, prepared); errors.Is(err, store.ErrHistoryTooLarge) {
		return nil, events.Invalid("input", "The request cannot be served: "+store.ErrHistoryTooLarge.Error()+".")
	} else if err != nil {
		// What the input lacks may be in the turn that has yet to join.
		return nil, cmp.Or(prepared.busy(), err)
	}
	if problem := model.Refusal(&prepared.Prompt); problem != nil {
		return nil, problem
	}
	return prepared, nil
}

// NewID makes a response id.
func NewID(now time.Time) string {
	var random [12]byte
	_, _ = rand.Read(random[:]) // never fails
	return events.ResponseID(now.UnixMilli(), random)
}

// A Ticket is an accepted response, with a reader at its first event.
type Ticket struct {
	ID     string
	Reader *replay.Reader
	// Blank is the response as it was accepted, and is nil for a repeat.
	Blank *events.Response
	// Tied responses are of use only to the client that is waiting for them.
	Tied bool
}

// Accept commits a response and queues its job. Resumable says that a client
// which loses the stream could come back for the rest, as one with an
// idempotency key always can.
func (g *Gateway) Accept(ctx context.Context, p *Prepared, resumable bool, key *store.IdempotencyKey) (*Ticket, error) {
	if !g.Bus.Connected() {
		return nil, errors.New("NATS is not connected")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	version, err := g.foldVersion(ctx)
	if err != nil {
		return nil, err
	}
	request, now := &p.Prompt.Request, time.Now()
	id := NewID(now)
	f, err := fold.NewVersion(version, id, now.Unix(), request)
	if err != nil {
		return nil, err
	}
	ticket := &Ticket{ID: id, Blank: f.Response(), Tied: !request.Background && (key == nil && (!resumable || !request.Store) || g.ResumeGrace == 0)}
	accepted := &store.Accepted{
		ID: id, Tenant: p.tenant, Partition: store.PartitionOf(id), CreatedAt: now, Status: ticket.Blank.Status,
		FoldVersion: version, Prompt: &p.Prompt, Created: f.Take().Events[0], Key: key,
	}
	accepted.Input, accepted.Aliases = identify(id, p.input)
	if c := p.conversation; c != nil {
		if err := p.busy(); err != nil {
			return nil, err
		}
		accepted.Turn = &store.ConversationTurn{Length: c.Length, Input: p.turnInput(id, accepted.Input)}
	}
	switch {
	case ticket.Tied:
		accepted.Grace = backstopGrace
	case !request.Background:
		accepted.Grace = max(g.ResumeGrace, time.Millisecond)
	}
	if err := g.Store.Accept(ctx, accepted); errors.Is(err, store.ErrConversationMoved) {
		return nil, conversationBusy(request.Conversation, "was changed by another request just now")
	} else if err != nil {
		return nil, fmt.Errorf("store the request: %w", err)
	}
	ticket.Reader = g.Hub.Begin(id, accepted.Created, !request.Background)
	g.Bus.Dispatch(events.Job{ResponseID: id, Attempt: 1, Partition: accepted.Partition, Model: request.Model, Background: request.Background})
	return ticket, nil
}

// Cancel orders a cancel, which changes nothing if the response has ended.
func (g *Gateway) Cancel(ctx context.Context, tenant, id, reason string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if live, err := g.Store.OrderCancel(ctx, tenant, id, reason); !live {
		return err
	}
	g.Bus.Notify(store.PartitionOf(id), events.Notice{Cancelled: []string{id}, Reason: reason})
	return nil
}

// Count asks the model's engine how many tokens a prompt has.
func (g *Gateway) Count(ctx context.Context, p *Prepared) (int, error) {
	count, err := g.Bus.CountTokens(ctx, &p.Prompt)
	switch {
	case errors.Is(err, bus.ErrNobody):
		return 0, &events.Problem{
			Status: http.StatusServiceUnavailable, Code: events.CodeServerError,
			Message: fmt.Sprintf("No worker of model %q is up to count tokens.", p.Prompt.Request.Model),
		}
	case count.Problem != nil:
		return 0, count.Problem
	}
	return count.Tokens, err
}
