package socket

import (
	"slices"

	"respool/api/internal/dialect"
	"respool/events"
)

// keepalive is the heartbeat of a running response. Codex's idle timer counts only events, and not pings.
var keepalive = []byte(`{"type":"keepalive"}`)

// send needs s.mu. It sends a JSON object that has some field, with the id of its lane added unless that is the default lane.
func (s *socket) send(streamID string, object []byte) {
	if s.silent {
		return
	}
	if streamID != "" {
		// No character of a valid id needs an escape.
		object = slices.Concat(object[:len(object)-1], []byte(`,"stream_id":"`+streamID+`"}`))
	}
	if err := s.link.send(object); err != nil {
		s.silent = true
		s.stop(disconnected)
	}
}

// sendError needs s.mu.
func (s *socket) sendError(streamID string, problem *events.Problem) {
	s.send(streamID, events.JSON(struct {
		Type   string              `json:"type"`
		Status int                 `json:"status"`
		Error  dialect.OpenAIError `json:"error"`
	}{"error", problem.Status, dialect.OpenAIErrorOf(problem)}))
}
