package socket

import (
	"fmt"

	"respool/events"
)

// An interrupt is Codex's request to end a response at once.
type interrupt struct{ responseID string }

// An interruptEvent is response.interrupt.accepted or .failed. It is in no log, and is numbered like a steerEvent.
type interruptEvent struct {
	Type       string        `json:"type"`
	Sequence   int           `json:"sequence_number"`
	ResponseID string        `json:"response_id"`
	Error      *controlError `json:"error,omitzero"`
}

// onInterrupt accepts an interrupt of a response that has just ended too.
// The client could not have known, and Codex drops a socket that refuses.
func (s *socket) onInterrupt(i *interrupt) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.responses[i.responseID]
	if r == nil {
		message := fmt.Sprintf("Response %.200q is not one of this WebSocket's.", i.responseID)
		cause := &controlError{Type: "invalid_request_error", Code: codeNotFound, Message: message}
		s.send("", events.JSON(interruptEvent{Type: "response.interrupt.failed", ResponseID: i.responseID, Error: cause}))
		return
	}
	if !r.ended && !r.interrupted {
		r.interrupted = true
		s.repeatUntilEnded(r, s.server.config.Gateway.Interrupt)
	}
	s.send(r.lane.id, events.JSON(interruptEvent{Type: "response.interrupt.accepted", Sequence: max(r.sequence, 0), ResponseID: r.id}))
}
