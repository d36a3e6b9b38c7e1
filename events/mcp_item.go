package events

import (
	"encoding/json"
	"strings"
)

// The kinds of item of hosted MCP tools. Each has Item.MCP set. Of an MCPCall, Item.Output is the result.
const (
	MCPList             ItemType = "mcp_list_tools"
	MCPCall             ItemType = "mcp_call"
	MCPApprovalRequest  ItemType = "mcp_approval_request"
	MCPApprovalResponse ItemType = "mcp_approval_response"
)

// IsMCP reports whether the item belongs to a hosted MCP tool.
func (t ItemType) IsMCP() bool {
	return t == MCPList || t == MCPCall || t == MCPApprovalRequest || t == MCPApprovalResponse
}

// The events of hosted MCP tools.
const (
	MCPListInProgress EventType = "response.mcp_list_tools.in_progress"
	MCPListCompleted  EventType = "response.mcp_list_tools.completed"
	MCPListFailed     EventType = "response.mcp_list_tools.failed"
	MCPCallInProgress EventType = "response.mcp_call.in_progress"
	MCPCallCompleted  EventType = "response.mcp_call.completed"
	MCPCallFailed     EventType = "response.mcp_call.failed"
	MCPArgumentsDelta EventType = "response.mcp_call_arguments.delta"
	MCPArgumentsDone  EventType = "response.mcp_call_arguments.done"
)

// MCPDetails are the fields that only the items of hosted MCP tools have.
type MCPDetails struct {
	Server string `json:"server_label"`
	// Tools are a list's.
	Tools []MCPTool `json:"tools"`
	// Error is a call's or a list's.
	Error *MCPError `json:"error"`
	// RequestID names the approval request that a call or an approval response belongs to.
	RequestID string `json:"approval_request_id"`
	Approve   bool   `json:"approve"`
	Reason    string `json:"reason"`
}

// The types of an MCPError.
const (
	MCPProtocolError  = "mcp_protocol_error"
	MCPExecutionError = "mcp_tool_execution_error"
	MCPHTTPError      = "http_error"
)

// CodeNoAnswer is the code of an MCPProtocolError that respool reports itself, because no server has answered.
const CodeNoAnswer = -32000

// The messages of an incomplete call's error. They are stored, and clients send them back.
const (
	MessageNotMade        = "The call was not made."
	MessageOutcomeUnknown = "The outcome is unknown: the call was interrupted, and may or may not have taken effect."
)

// An MCPError says why a call or a listing gave no result.
type MCPError struct {
	Type    string
	Code    int
	Message string
}

type textBlock struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// MarshalJSON writes a tool's own error as content, and any other as a code and a message.
func (e MCPError) MarshalJSON() ([]byte, error) {
	if e.Type == MCPExecutionError {
		return JSON(struct {
			Type    string      `json:"type"`
			Content []textBlock `json:"content"`
		}{e.Type, []textBlock{{Type: "text", Text: e.Message}}}), nil
	}
	return JSON(struct {
		Type    string `json:"type"`
		Code    int    `json:"code"`
		Message string `json:"message"`
	}{e.Type, e.Code, e.Message}), nil
}

// UnmarshalJSON also reads a bare message, which is how a list has its error, and how older clients send a call's.
func (e *MCPError) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		e.Type = MCPExecutionError
		return json.Unmarshal(data, &e.Message)
	}
	var in struct {
		Type    string          `json:"type"`
		Code    int             `json:"code"`
		Message string          `json:"message"`
		Content json.RawMessage `json:"content"`
	}
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	*e = MCPError{Type: in.Type, Code: in.Code, Message: in.Message}
	if in.Content != nil {
		e.Message = contentText(in.Content)
	}
	return nil
}

// contentText returns the text of an error's content, which may be any JSON.
func contentText(content json.RawMessage) string {
	var (
		text   string
		blocks []textBlock
	)
	switch {
	case json.Unmarshal(content, &text) == nil:
		return text
	case json.Unmarshal(content, &blocks) != nil:
		return string(content)
	}
	texts := make([]string, len(blocks))
	for i, block := range blocks {
		texts[i] = block.Text
	}
	return strings.Join(texts, "\n")
}

// WasNotMade reports whether the item is an MCPCall that is known never to have reached its server.
func (i Item) WasNotMade() bool {
	return i.Type == MCPCall && i.Status == Incomplete && i.MCP.Error != nil && i.MCP.Error.Message == MessageNotMade
}

// AsFunctionCall returns an MCPCall as a model reads it: the call of a function, and that function's output.
func (i Item) AsFunctionCall() []Item {
	result := MessageOutcomeUnknown
	switch {
	case i.MCP.Error != nil:
		result = "Error: " + i.MCP.Error.Message
	case i.Output != nil:
		result = i.Output.Text
	case i.Status == Completed:
		result = "The call was made, but its result is no longer available."
	case i.Status == Failed:
		result = "Error: the call failed."
	}
	return []Item{
		{Type: FunctionCall, Status: Completed, CallID: i.ID, Namespace: i.MCP.Server, Name: i.Name, Arguments: i.Arguments},
		{Type: FunctionCallOutput, Status: Completed, CallID: i.ID, Output: &CallOutput{Text: result}},
	}
}

func (i Item) mcpJSON() []byte {
	type head struct {
		Type   ItemType `json:"type"`
		ID     string   `json:"id"`
		Status Status   `json:"status,omitzero"`
		Server string   `json:"server_label,omitzero"`
	}
	type call struct {
		head
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	}
	m := i.MCP
	start := head{Type: i.Type, ID: i.ID, Status: i.Status, Server: m.Server}
	switch i.Type {
	case MCPList:
		var message *string
		if m.Error != nil {
			message = &m.Error.Message
		}
		return JSON(struct {
			head
			Tools []MCPTool `json:"tools"`
			Error *string   `json:"error"`
		}{start, orEmpty(m.Tools), message})
	case MCPApprovalRequest:
		return JSON(call{start, i.Name, i.Arguments})
	case MCPApprovalResponse:
		return JSON(struct {
			head
			RequestID string `json:"approval_request_id"`
			// The specification requires the id under this name too.
			SameID  string  `json:"request_id"`
			Approve bool    `json:"approve"`
			Reason  *string `json:"reason"`
		}{start, m.RequestID, m.RequestID, m.Approve, orNull(m.Reason)})
	}
	return JSON(struct {
		call
		Output    *CallOutput `json:"output"`
		Error     *MCPError   `json:"error"`
		RequestID *string     `json:"approval_request_id"`
	}{call{start, i.Name, i.Arguments}, i.Output, m.Error, orNull(m.RequestID)})
}
