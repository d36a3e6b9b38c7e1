package events

import (
	"encoding/json"
	"strings"
)

// ToolSearchFunction is the name of the function that stands for a tool search.
// It is also the Name of an item of the type ToolSearchCall, whose JSON has none.
const ToolSearchFunction = "tool_search"

// ExecutionClient is the execution of every tool search here: respool runs none itself.
const ExecutionClient = "client"

// maxSearchBrackets keeps a search's arguments far from the depth at which JSON decoders give up.
const maxSearchBrackets = 1000

// SearchArguments returns the arguments of a ToolSearchCall as its JSON has them: an object, and not
// a string. Arguments that are no object, such as cut or malformed ones, stay a string.
func (i Item) SearchArguments() json.RawMessage {
	text := strings.TrimSpace(i.Arguments)
	brackets := strings.Count(text, "{") + strings.Count(text, "[")
	switch {
	case text == "":
		return json.RawMessage("{}")
	case text[0] == '{' && brackets <= maxSearchBrackets && json.Valid([]byte(text)):
		return json.RawMessage(text)
	}
	return JSON(i.Arguments)
}

func (i Item) toolSearchJSON() []byte {
	out := struct {
		Type      ItemType        `json:"type"`
		ID        string          `json:"id"`
		Status    Status          `json:"status,omitzero"`
		CallID    string          `json:"call_id"`
		Execution string          `json:"execution"`
		Arguments json.RawMessage `json:"arguments,omitzero"`
		Tools     []Tool          `json:"tools,omitzero"`
	}{Type: i.Type, ID: i.ID, Status: i.Status, CallID: i.CallID, Execution: ExecutionClient}
	if i.Type == ToolSearchCall {
		out.Arguments = i.SearchArguments()
	} else {
		out.Tools = orEmpty(i.Tools)
	}
	return JSON(out)
}

func (t Tool) toolSearchJSON() []byte {
	return JSON(struct {
		Type        string          `json:"type"`
		Execution   string          `json:"execution"`
		Description *string         `json:"description"`
		Parameters  json.RawMessage `json:"parameters"`
	}{t.Type, ExecutionClient, t.Description, t.Parameters})
}

// argumentsText reads a call's arguments, which are a string or, for a tool search, an object.
type argumentsText string

func (a *argumentsText) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		*a = argumentsText(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(a))
}
