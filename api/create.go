package api

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"

	"respool/api/internal/gateway"
	"respool/api/internal/messages"
	"respool/api/internal/wire"
	"respool/events"
	"respool/internal/tracing"
	"respool/replay"
)

// prepare reads a call and checks it against its history and its model.
func (a *API) prepare(w http.ResponseWriter, r *http.Request, parse func([]byte) (*wire.Call, error), storeByDefault bool) (*wire.Call, *gateway.Prepared, error) {
	body, err := wire.ReadBody(w, r)
	if err != nil {
		return nil, nil, err
	}
	call, err := parse(body)
	if err != nil {
		return nil, nil, err
	}
	call.Request.Store, call.Request.Trace = *cmp.Or(call.Store, &storeByDefault), tracing.Parent(r.Context())
	ctx, cancel := promptly(r)
	defer cancel()
	prepared, err := a.gateway.Prepare(ctx, tenantOf(r), call.Request, call.Input)
	return call, prepared, err
}

// create serves a dialect's route for generating.
func (a *API) create(dialect *wire.Dialect, storeByDefault bool) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, span := tracing.Start(tracing.Extract(r.Context(), r.Header), "create")
		defer span.End()
		r = r.WithContext(ctx)
		call, prepared, err := a.prepare(w, r, dialect.Parse, storeByDefault)
		if err == nil {
			err = a.gateway.Admit(ctx, &call.Request, call.Choices)
		}
		if err != nil {
			return err
		}
		d := delivery{api: a, dialect: dialect, view: dialect.NewView(call), streamed: call.Stream}
		var tickets []*gateway.Ticket
		defer func() { a.release(r, tickets, d.ended) }()
		for choice := range call.Choices {
			// Only the Responses stream has a cursor to resume from.
			ticket, err := a.gateway.Accept(r.Context(), forChoice(prepared, choice), call.Stream && dialect == a.responses)
			if err != nil {
				return err
			}
			tickets, d.readers = append(tickets, ticket), append(d.readers, ticket.Reader)
			w.Header().Add(wire.IDHeader, ticket.ID)
			span.SetAttributes(tracing.Response(ticket.ID))
		}
		if call.Request.Background && !call.Stream {
			wire.WriteJSON(w, http.StatusOK, tickets[0].Blank)
			return nil
		}
		d.resumable = !tickets[0].Tied
		return d.run(w, r)
	}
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

func (a *API) countTokens(w http.ResponseWriter, r *http.Request) error {
	_, prepared, err := a.prepare(w, r, messages.ParseCount, false)
	if err != nil {
		return err
	}
	tokens, err := a.gateway.Count(r.Context(), prepared)
	if err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, struct {
		InputTokens int `json:"input_tokens"`
	}{tokens})
	return nil
}
