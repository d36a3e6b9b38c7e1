package socket

import (
	"context"
	"encoding/json"

	"respool/api/internal/gateway"
	"respool/api/internal/memory"
	"respool/api/internal/request"
	"respool/events"
	"respool/internal/budget"
	"respool/internal/fastjson"
)

// respond takes a create that has started to the end of its response.
func (s *socket) respond(c *create, account *memory.Account) {
	defer account.Close()
	ctx := budget.WithClaim(s.ctx, &account.Work)
	r, accepted, err := s.accept(ctx, c, account)
	c.hold.release()
	account.EndWork()
	if err != nil {
		s.reject(c, err)
		return
	}
	s.begin(c, r)
	// The response may run for minutes, and no budget counts its request any longer.
	*c = create{}
	accepted.Initial, accepted.Turn = nil, nil

	err = s.forward(ctx, r, accepted.Reader, account)
	accepted.Reader.Close()
	if err == nil {
		return
	}
	s.lose(r, err)
	if accepted.CancelOnDisconnect {
		s.caller.Cancel(r.id)
	}
}

// accept stores a create's response.
func (s *socket) accept(ctx context.Context, c *create, account *memory.Account) (*response, *gateway.Accepted, error) {
	if err := s.checkKey(); err != nil {
		return nil, nil, err
	}
	if err := account.Work.Resize(ctx, c.cost()); err != nil {
		return nil, nil, err
	}
	call, err := s.callOf(c)
	if err != nil {
		return nil, nil, err
	}
	accepted, err := s.caller.Accept(ctx, call)
	if err != nil {
		return nil, nil, err
	}
	r := &response{id: accepted.ID, lane: c.lane, resumable: !accepted.CancelOnDisconnect, sequence: -1, done: make(chan struct{})}
	s.keepSettings(r, c, call)
	var kept *turn
	if !call.Request.Store || c.parent != nil {
		kept = newTurn(c.parent, accepted.Turn)
	}
	c.lane.kept.put(kept)
	return r, accepted, nil
}

// cost estimates the memory that it takes to decode and store a create.
func (c *create) cost() int {
	cost := request.CostOf(c.body) + c.parent.cost()
	for _, st := range c.steers {
		cost += request.CostOf(st.input)
	}
	return cost
}

// callOf parses a create as a POST's body is parsed, and adds what only a socket has.
func (s *socket) callOf(c *create) (*request.Call, error) {
	if c.invalid != nil {
		return nil, c.invalid
	}
	body, err := c.bodyWithSteers()
	if err != nil {
		return nil, err
	}
	call, err := s.server.config.Dialect.Parse(body)
	if err != nil {
		return nil, err
	}
	if call.Request.Background {
		return nil, events.Unsupported("background", "'background' is not supported on a WebSocket; send the request with POST.")
	}
	call.Stream = true
	if c.warmUp {
		call.WarmUp()
	}
	if call.Request.PreviousResponseID == c.previousID { // they differ if the body has the field twice, in two spellings
		call.Unstored, err = c.parent.history()
	}
	return call, err
}

// bodyWithSteers returns the body as if the client had put the steers before its input.
func (c *create) bodyWithSteers() ([]byte, error) {
	if len(c.steers) == 0 {
		return c.body, nil
	}
	in, checker := request.Fields(c.body)
	var items []json.RawMessage
	for _, st := range c.steers {
		items = append(items, inputAsList(checker, st.input)...)
	}
	items = append(items, inputAsList(checker, in["input"])...)
	if err := checker.Err(); err != nil {
		return nil, err
	}
	in["input"], in["previous_response_id"] = fastjson.Encode(items), fastjson.Encode(c.previousID)
	return fastjson.Encode(in), nil
}

// reject tells the client that a create made no response.
func (s *socket) reject(c *create, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		releaseSteers(c.steers)
		s.vacate(c.lane, nil)
		return
	}
	problem := s.explain(err)
	s.failSteers(c.steers, codeNoSuccessor, problem.Message)
	// A successor is not the client's request. The client may still continue the parent with the input that it got back.
	if !c.isSuccessor {
		s.sendError(c.streamID, problem)
		if latest := c.lane.latest; latest != nil && latest.id == c.previousID {
			c.lane.kept.put(nil) // the specification has a failed continuation evict its parent
		}
	}
	s.vacate(c.lane, nil)
}

// begin makes an accepted response its lane's latest.
func (s *socket) begin(c *create, r *response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	releaseSteers(c.steers)
	if earlier := r.lane.latest; earlier != nil {
		s.failSteers(earlier.takeSteers(), codeNoSuccessor, "The lane's next request did not continue the response.")
	}
	r.lane.latest = r
	s.responses[r.id] = r
}
