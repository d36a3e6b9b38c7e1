package socket

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"respool/api/internal/request"
	"respool/events"
)

const (
	// maxSteers is how many steers may wait for one response.
	maxSteers = 64
	// freeSettings is the size up to which a running response's settings are not counted, like the buffers of its stream.
	freeSettings = 64 << 10
)

// The codes of response.steer.failed.
const (
	codeNotFound     = "response_not_found"
	codeInvalidInput = "invalid_input"
	codeNotSupported = "steering_not_supported"
	codeTooMany      = "too_many_pending_steers"
	codeCompleted    = "response_already_completed"
	codeNotActive    = "response_not_active"
	codeNoSuccessor  = "successor_creation_failed"
)

// A steer is a user's input for a response that is running. It becomes input of the next response in that lane.
type steer struct {
	targetID string
	// input is as the client sent it.
	input json.RawMessage
	// invalid says what is wrong with the message, if anything.
	invalid error

	// target is nil if the socket does not know that response. id and hold are set once the steer is accepted.
	target *response
	id     string
	hold   *hold
}

// keepSettings keeps what a successor would need, or else notes why the response cannot be steered.
func (s *socket) keepSettings(r *response, c *create, call *request.Call) {
	switch {
	case call.Request.Conversation != "":
		r.unsteerable = "A response in a conversation cannot be steered."
	case c.compacts:
		r.unsteerable = "A response with context_management cannot be steered."
	case call.Request.WarmUp:
		r.unsteerable = "A warm-up cannot be steered."
	case cap(c.settings) > freeSettings:
		r.settingsHold = s.server.shelf.hold(s.caller.Tenant, cap(c.settings))
		if r.settingsHold == nil {
			r.unsteerable = "The response cannot be steered, because this server had no memory to keep its instructions and tools."
		}
	}
	if r.unsteerable == "" {
		r.settings = c.settings
	}
}

func (s *socket) onSteer(st *steer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	st.target = s.responses[st.targetID]
	if code, message := st.objection(); code != "" {
		s.failSteers([]*steer{st}, code, message)
		return
	}
	st.hold = s.server.shelf.hold(s.caller.Tenant, cap(st.input))
	if st.hold == nil {
		s.failSteers([]*steer{st}, codeTooMany, "This server has no memory to keep the input. Send it in the next request.")
		return
	}
	r := st.target
	st.id = "steer_" + strings.ToLower(rand.Text())
	r.steers = append(r.steers, st)
	if len(r.steers) == 1 {
		s.repeatUntilEnded(r, s.server.config.Gateway.Steer)
	}
	s.sendSteerEvent(st, steerEvent{Type: "response.steer.accepted"})
}

// objection says why a steer cannot be accepted. The code is empty if it can.
func (st *steer) objection() (code, message string) {
	switch r := st.target; {
	case st.invalid != nil:
		return codeInvalidInput, st.invalid.Error()
	case r == nil:
		return codeNotFound, fmt.Sprintf("Response %.200q is not one of this WebSocket's.", st.targetID)
	case r.status == events.Completed:
		return codeCompleted, "The response has completed. Send the input in the next request."
	case r.ended || r.interrupted:
		return codeNotActive, "The response has ended or was interrupted. Send the input in the next request."
	case r.unsteerable != "":
		return codeNotSupported, r.unsteerable
	case len(r.steers) == maxSteers:
		return codeTooMany, fmt.Sprintf("At most %d steers may wait for one response.", maxSteers)
	}
	return "", ""
}

// settleSteers needs s.mu. It decides what becomes of the steers of a response
// that has just ended, and returns the create of its successor if it gets one.
func (s *socket) settleSteers(r *response, end ending) *create {
	if len(r.steers) == 0 {
		return nil
	}
	owed, err := requiredInput(end.Output)
	switch {
	case err != nil:
		s.failSteers(r.takeSteers(), codeNoSuccessor, s.explain(err).Message)
	case r.interrupted || end.Status == events.Cancelled || end.Status == events.Failed:
		s.failSteers(r.takeSteers(), codeNotActive, "The response was interrupted or cancelled, or it failed.")
	case s.leaving != nil:
		s.failSteers(r.takeSteers(), codeNoSuccessor, s.leaving.problem.Message)
	case len(owed) > 0:
		for _, st := range r.steers {
			s.sendSteerEvent(st, steerEvent{Type: "response.steer.pending", Reason: "waiting_for_required_input", RequiredInput: owed})
		}
	default:
		return &create{streamID: r.lane.id, previousID: r.id, body: r.settings, settings: r.settings, isSuccessor: true}
	}
	return nil
}

func (r *response) takeSteers() []*steer {
	steers := r.steers
	r.steers = nil
	return steers
}

// failSteers needs s.mu. It gives the client its input back.
func (s *socket) failSteers(steers []*steer, code, message string) {
	releaseSteers(steers)
	for _, st := range steers {
		cause := &controlError{Type: "invalid_request_error", Code: code, Message: message}
		s.sendSteerEvent(st, steerEvent{Type: "response.steer.failed", Steer: steerReference{Input: st.input}, Error: cause})
	}
}

func releaseSteers(steers []*steer) {
	for _, st := range steers {
		st.hold.release()
	}
}
