package api

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"strings"

	"respool/api/internal/gateway"
	"respool/api/internal/wire"
	"respool/events"
	"respool/internal/tracing"
	"respool/replay"
	"respool/store"
)

// readCall reads a call, and gives its body too.
func readCall(w http.ResponseWriter, r *http.Request, parse func([]byte) (*wire.Call, error), storeByDefault bool) (*wire.Call, []byte, error) {
	body, err := wire.ReadBody(w, r)
	if err != nil {
		return nil, nil, err
	}
	call, err := parse(body)
	if err != nil {
		return nil, nil, err
	}
	call.Request.Store, call.Request.Trace = *cmp.Or(call.Store, &storeByDefault), tracing.Parent(r.Context())
	if call.Hosted != nil {
		w.Header().Set("Warning", `299 respool "Hosted tools were left out: `+strings.Join(call.Hosted, ", ")+`"`)
	}
	return call, body, nil
}

// prepare checks a call against its history and its model.
func (a *API) prepare(r *http.Request, call *wire.Call) (*gateway.Prepared, error) {
	ctx, cancel := promptly(r)
	defer cancel()
	return a.gateway.Prepare(ctx, tenantOf(r), call)
}

// create serves a dialect's route for generating.
func (a *API) create(dialect *wire.Dialect, storeByDefault bool) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, span := tracing.Start(tracing.Extract(r.Context(), r.Header), "create")
		defer span.End()
		r = r.WithContext(ctx)
		call, body, err := readCall(w, r, dialect.Parse, storeByDefault)
		if err != nil {
			return err
		}
		// Only the Responses stream has a cursor to resume from.
		c := creation{api: a, r: r, call: call, hasCursor: call.Stream && dialect == a.responses}
		if c.keys, err = idempotencyKeys(r, body, call.Choices); err != nil {
			return err
		}
		d := delivery{api: a, dialect: dialect, view: dialect.NewView(call), streamed: call.Stream}
		var tickets []*gateway.Ticket
		defer func() { a.release(r, tickets, d.ended) }()
		for choice := range call.Choices {
			ticket, err := c.ticket(choice)
			if err != nil {
				return err
			}
			tickets, d.readers = append(tickets, ticket), append(d.readers, ticket.Reader)
			w.Header().Add(wire.IDHeader, ticket.ID)
			span.SetAttributes(tracing.Response(ticket.ID))
		}
		first := tickets[0]
		if first.Blank == nil {
			w.Header().Set("Idempotent-Replayed", "true")
		}
		switch {
		case !call.Request.Background || call.Stream:
			d.resumable = c.hasCursor && !first.Tied
			return d.run(w, r)
		case first.Blank == nil:
			return a.writeResponse(w, r, first.ID)
		}
		wire.WriteJSON(w, http.StatusOK, first.Blank)
		return nil
	}
}

// A creation gets one call its responses.
type creation struct {
	api       *API
	r         *http.Request
	call      *wire.Call
	hasCursor bool
	// keys has an entry for each choice, which is nil if the call has no idempotency key.
	keys     []*store.IdempotencyKey
	prepared *gateway.Prepared
}

// ticket accepts a choice, unless an earlier call with the same key has.
func (c *creation) ticket(choice int) (*gateway.Ticket, error) {
	repeat := func() (*gateway.Ticket, error) {
		return c.api.gateway.Repeat(c.r.Context(), tenantOf(c.r), c.keys[choice])
	}
	if ticket, err := repeat(); ticket != nil || err != nil {
		return ticket, err
	}
	ticket, err := c.accept(choice)
	if err != nil {
		// Its twin may have come first, and taken the key, the conversation or the last place in the queue.
		if ticket, repeatErr := repeat(); ticket != nil || repeatErr != nil {
			return ticket, repeatErr
		}
	}
	return ticket, err
}

func (c *creation) accept(choice int) (_ *gateway.Ticket, err error) {
	if c.prepared == nil {
		if c.prepared, err = c.api.prepare(c.r, c.call); err != nil {
			return nil, err
		}
		if err := c.api.gateway.Admit(c.r.Context(), &c.call.Request, c.call.Choices-choice); err != nil {
			return nil, err
		}
	}
	return c.api.gateway.Accept(c.r.Context(), forChoice(c.prepared, choice), c.hasCursor, c.keys[choice])
}

// forChoice gives each choice its own seed, or they would all say the same.
func forChoice(p *gateway.Prepared, choice int) *gateway.Prepared {
	var seed int64
	if choice == 0 || json.Unmarshal(p.Prompt.Request.Extras["seed"], &seed) != nil || seed < 0 {
		return p
	}
	next := *p
	next.Prompt.Request.Extras = maps.Clone(p.Prompt.Request.Extras)
	next.Prompt.Request.Extras["seed"] = events.JSON(seed + int64(choice))
	return &next
}

// release closes a call's readers, and cancels what nobody is left to read.
func (a *API) release(r *http.Request, tickets []*gateway.Ticket, ended map[*replay.Reader]bool) {
	for _, ticket := range tickets {
		ticket.Reader.Close()
		if ticket.Tied && !ended[ticket.Reader] {
			if err := a.gateway.Cancel(r.Context(), tenantOf(r), ticket.ID, events.CancelClientGone); err != nil {
				a.Log.Warn("could not cancel a response whose client has gone", "response", ticket.ID, "error", err)
			}
		}
	}
}
