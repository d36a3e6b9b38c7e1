package socket

import (
	"encoding/json"
	"fmt"

	"respool/events"
	"respool/internal/fastjson"
)

// A steerEvent is response.steer.accepted, .pending or .failed. It is in no log.
type steerEvent struct {
	Type string `json:"type"`
	// Sequence repeats the number of the response's last event, so a client that keeps the latest number can resume from it.
	Sequence      int            `json:"sequence_number"`
	Steer         steerReference `json:"steer"`
	Reason        string         `json:"reason,omitzero"`
	RequiredInput []inputStub    `json:"required_input,omitzero"`
	Error         *controlError  `json:"error,omitzero"`
}

type steerReference struct {
	ID                 string          `json:"id,omitzero"`
	PreviousResponseID string          `json:"previous_response_id"`
	Input              json.RawMessage `json:"input,omitzero"`
}

type controlError struct {
	Type    string `json:"type"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

// sendSteerEvent needs s.mu. It fills in what names the steer and its response.
func (s *socket) sendSteerEvent(st *steer, event steerEvent) {
	event.Steer.ID, event.Steer.PreviousResponseID = st.id, st.targetID
	streamID := ""
	if r := st.target; r != nil {
		streamID, event.Sequence = r.lane.id, max(r.sequence, 0)
	}
	s.send(streamID, events.JSON(event))
}

// An inputStub is an item that the client owes a response, without its result.
type inputStub struct {
	Type              events.ItemType `json:"type"`
	CallID            string          `json:"call_id,omitzero"`
	Name              string          `json:"name,omitzero"`
	Execution         string          `json:"execution,omitzero"`
	ApprovalRequestID string          `json:"approval_request_id,omitzero"`
}

// requiredInput returns the tool results and approvals without which a response's output cannot be continued.
func requiredInput(output json.RawMessage) ([]inputStub, error) {
	var items []struct {
		Type   events.ItemType `json:"type"`
		ID     string          `json:"id"`
		Status events.Status   `json:"status"`
		CallID string          `json:"call_id"`
		Name   string          `json:"name"`
	}
	if err := fastjson.Unmarshal(output, &items); err != nil {
		return nil, fmt.Errorf("decode a response's output: %w", err)
	}
	var stubs []inputStub
	for _, item := range items {
		switch {
		case item.Status == events.Incomplete: // a call that was cut must not be run
		case item.Type == events.FunctionCall:
			stubs = append(stubs, inputStub{Type: events.FunctionCallOutput, CallID: item.CallID, Name: item.Name})
		case item.Type == events.CustomCall:
			stubs = append(stubs, inputStub{Type: events.CustomCallOutput, CallID: item.CallID})
		case item.Type == events.ToolSearchCall:
			stubs = append(stubs, inputStub{Type: events.ToolSearchOutput, CallID: item.CallID, Execution: events.ExecutionClient})
		case item.Type == events.MCPApprovalRequest:
			stubs = append(stubs, inputStub{Type: events.MCPApprovalResponse, ApprovalRequestID: item.ID})
		}
	}
	return stubs, nil
}
