package socket

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"respool/api/internal/memory"
	"respool/events"
	"respool/internal/fastjson"
	"respool/replay"
)

// maxEnded is how many ended responses a socket remembers, so that it can say why one cannot be steered.
const maxEnded = 256

// A response is what a socket knows of one that it has created.
type response struct {
	id   string
	lane *lane
	// resumable says that the response outlives the socket, for the resume grace.
	resumable bool
	// sequence is the number of the last event that was sent, or -1.
	sequence int
	// ended is set, and done is closed, when the socket stops forwarding events. status is then empty if the log could not be read.
	ended  bool
	done   chan struct{}
	status events.Status

	// settings are those of a successor, and settingsHold pays for them. unsteerable says why they are not kept.
	settings     []byte
	settingsHold *hold
	unsteerable  string
	// steers have been accepted, and are not yet part of a create.
	steers      []*steer
	interrupted bool
}

// canBeResumed reports whether the response is running, and the client has what it takes to read the rest over HTTP.
func (r *response) canBeResumed() bool { return r.resumable && !r.ended && r.sequence >= 0 }

// An ending is what a socket reads of the response in a terminal event.
type ending struct {
	Status events.Status   `json:"status"`
	Output json.RawMessage `json:"output"`
}

// forward sends a response's events, and a heartbeat whenever none has come for a while. It returns nil after the terminal event.
func (s *socket) forward(ctx context.Context, r *response, reader *replay.Reader, account *memory.Account) error {
	idle := time.NewTimer(s.server.config.Heartbeat)
	defer idle.Stop()
	for ctx.Err() == nil {
		list, err := account.NextEvents(ctx, reader, idle.C)
		if err != nil {
			return err
		}
		if len(list) == 0 {
			s.sendHeartbeat(r)
		}
		for _, event := range list {
			if event.Type.Terminal() {
				return s.finish(r, event)
			}
			s.sendEvent(r, event)
		}
		idle.Reset(s.server.config.Heartbeat)
	}
	return ctx.Err()
}

func (s *socket) sendHeartbeat(r *response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send(r.lane.id, keepalive)
}

func (s *socket) sendEvent(r *response, event events.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send(r.lane.id, event.Data)
	r.sequence = event.Sequence
	s.stopIfFreeToLeave()
}

// finish sends the terminal event and frees the lane under one lock, so that the client's answer to the event finds the lane idle.
func (s *socket) finish(r *response, terminal events.Event) error {
	var payload struct {
		Response ending `json:"response"`
	}
	if err := fastjson.Unmarshal(terminal.Data, &payload); err != nil {
		return fmt.Errorf("decode the terminal event of %s: %w", r.id, err)
	}
	end := payload.Response
	if running := r.lane.kept.get(); running != nil {
		r.lane.kept.put(running.withEnding(end))
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.send(r.lane.id, terminal.Data)
	r.sequence, r.status = terminal.Sequence, end.Status
	successor := s.settleSteers(r, end)
	s.retire(r)
	s.vacate(r.lane, successor)
	return nil
}

// lose gives up a response whose events the socket cannot read, or no longer needs.
func (s *socket) lose(r *response, err error) {
	r.lane.kept.put(nil)
	s.mu.Lock()
	defer s.mu.Unlock()
	// A socket that is closing returns the steers itself.
	if s.ctx.Err() == nil {
		problem := s.explain(err)
		problem.ResponseID = r.id
		s.failSteers(r.takeSteers(), codeNotActive, problem.Message)
		s.sendError(r.lane.id, problem)
	}
	s.retire(r)
	s.vacate(r.lane, nil)
}

// retire needs s.mu. It marks a response as ended, and forgets the oldest that is no lane's latest.
func (s *socket) retire(r *response) {
	r.ended = true
	close(r.done)
	r.settings = nil
	r.settingsHold.release()
	s.ended = append(s.ended, r.id)
	if len(s.ended) <= maxEnded {
		return
	}
	oldest := slices.IndexFunc(s.ended, func(id string) bool { return s.responses[id].lane.latest.id != id })
	delete(s.responses, s.ended[oldest])
	s.ended = slices.Delete(s.ended, oldest, oldest+1)
}

// repeatUntilEnded gives the projector an order about a response once a second, because NATS may lose it.
func (s *socket) repeatUntilEnded(r *response, order func(id string)) {
	s.spawn(func() {
		ticker := time.NewTicker(time.Second)
		defer ticker.Stop()
		for {
			order(r.id)
			select {
			case <-ticker.C:
			case <-r.done:
				return
			}
		}
	})
}
