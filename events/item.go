package events

import (
	"encoding/json"
	"strings"

	"respool/internal/fastjson"
)

// Status is the state of a response or of an item.
type Status string

// An item is only ever in progress, completed or incomplete, except that an MCPList or an MCPCall may fail.
const (
	Queued     Status = "queued"
	InProgress Status = "in_progress"
	Completed  Status = "completed"
	Incomplete Status = "incomplete"
	Cancelled  Status = "cancelled"
	Failed     Status = "failed"
)

// Ended reports whether the status is final.
func (s Status) Ended() bool { return s != Queued && s != InProgress }

// ItemType tells the kinds of item apart.
type ItemType string

// The kinds of item. Outputs and references occur only in input.
const (
	Message            ItemType = "message"
	Reasoning          ItemType = "reasoning"
	FunctionCall       ItemType = "function_call"
	FunctionCallOutput ItemType = "function_call_output"
	CustomCall         ItemType = "custom_tool_call"
	CustomCallOutput   ItemType = "custom_tool_call_output"
	ToolSearchCall     ItemType = "tool_search_call"
	ToolSearchOutput   ItemType = "tool_search_output"
	ItemReference      ItemType = "item_reference"
)

// The kinds of input item that the API stores, and turns into settings or messages before a worker gets the prompt.
const (
	AdditionalTools     ItemType = "additional_tools"
	ConfigurationUpdate ItemType = "configuration_update"
	AgentMessage        ItemType = "agent_message"
	ClockCall           ItemType = "clock_call"
	ClockCallOutput     ItemType = "clock_call_output"
)

// IsCall reports whether the item calls a tool, of any kind.
func (t ItemType) IsCall() bool { return t == FunctionCall || t == CustomCall || t == ToolSearchCall }

// IsOutput reports whether the item is the result of a call.
func (t ItemType) IsOutput() bool {
	return t == FunctionCallOutput || t == CustomCallOutput || t == ToolSearchOutput
}

// The phases of an assistant's message.
const (
	Commentary  = "commentary"
	FinalAnswer = "final_answer"
)

// Role is the author of a message.
type Role string

// The roles.
const (
	User      Role = "user"
	Assistant Role = "assistant"
	System    Role = "system"
	Developer Role = "developer"
)

// An Item is one element of a response's input or output.
type Item struct {
	Type      ItemType `json:"type"`
	ID        string   `json:"id"`
	Status    Status   `json:"status,omitzero"`
	Role      Role     `json:"role,omitzero"`
	Phase     string   `json:"phase,omitzero"`
	Content   []Part   `json:"content,omitzero"`
	Summary   []Part   `json:"summary,omitzero"`
	Encrypted string   `json:"encrypted_content,omitzero"`

	CallID    string `json:"call_id,omitzero"`
	Namespace string `json:"namespace,omitzero"`
	Name      string `json:"name,omitzero"`
	// Arguments are a function's or a tool search's, and Input is a custom tool's.
	Arguments string      `json:"arguments,omitzero"`
	Input     string      `json:"input,omitzero"`
	Output    *CallOutput `json:"output,omitzero"`
	// Tools are those that an item of the type AdditionalTools adds, or that a tool search found.
	// A search's output has them in place of Output.
	Tools []Tool `json:"tools,omitzero"`

	// Author and Recipient are the agents of an AgentMessage.
	Author    string `json:"author,omitzero"`
	Recipient string `json:"recipient,omitzero"`
	// Configuration is a ConfigurationUpdate's. Its fields are at the top level of the item's JSON.
	Configuration *Configuration `json:"-"`
	// MCP is set if the type IsMCP. Its fields are at the top level too.
	MCP *MCPDetails `json:"-"`
}

// MarshalJSON keeps a call's name and arguments even when they are empty.
func (i Item) MarshalJSON() ([]byte, error) {
	if i.Type == ToolSearchCall || i.Type == ToolSearchOutput {
		return i.toolSearchJSON(), nil
	}
	if i.Type == ConfigurationUpdate {
		return i.configurationJSON(), nil
	}
	if i.MCP != nil {
		return i.mcpJSON(), nil
	}
	out := struct {
		Type      ItemType    `json:"type"`
		ID        string      `json:"id"`
		Status    Status      `json:"status,omitzero"`
		Role      Role        `json:"role,omitzero"`
		Phase     string      `json:"phase,omitzero"`
		Content   []partJSON  `json:"content,omitzero"`
		Summary   []partJSON  `json:"summary,omitzero"`
		Encrypted string      `json:"encrypted_content,omitzero"`
		CallID    string      `json:"call_id,omitzero"`
		Namespace string      `json:"namespace,omitzero"`
		Name      *string     `json:"name,omitzero"`
		Arguments *string     `json:"arguments,omitzero"`
		Input     *string     `json:"input,omitzero"`
		Output    *CallOutput `json:"output,omitzero"`
		Tools     []Tool      `json:"tools,omitzero"`
		Author    string      `json:"author,omitzero"`
		Recipient string      `json:"recipient,omitzero"`
	}{
		Type: i.Type, ID: i.ID, Status: i.Status, Role: i.Role, Phase: i.Phase,
		Content: partsJSON(i.Content), Summary: partsJSON(i.Summary), Encrypted: i.Encrypted,
		CallID: i.CallID, Namespace: i.Namespace, Output: i.Output, Tools: i.Tools, Author: i.Author, Recipient: i.Recipient,
	}
	switch i.Type {
	case FunctionCall:
		out.Name, out.Arguments = &i.Name, &i.Arguments
	case CustomCall:
		out.Name, out.Input = &i.Name, &i.Input
	case FunctionCallOutput, CustomCallOutput:
		out.Name = orNull(i.Name)
	}
	return JSON(&out), nil
}

// UnmarshalJSON reverses MarshalJSON.
func (i *Item) UnmarshalJSON(data []byte) error {
	type plain Item
	in := struct {
		*plain
		Arguments *argumentsText `json:"arguments"`
		// Tools is a list, except in a configuration update.
		Tools json.RawMessage `json:"tools"`
	}{plain: (*plain)(i), Arguments: (*argumentsText)(&i.Arguments)}
	if err := fastjson.Unmarshal(data, &in); err != nil {
		return err
	}
	switch {
	case i.Type == ToolSearchCall:
		i.Name = ToolSearchFunction
	case i.Type == ConfigurationUpdate:
		return fastjson.Unmarshal(data, &i.Configuration)
	case i.Type.IsMCP():
		return fastjson.Unmarshal(data, &i.MCP)
	case in.Tools != nil:
		return fastjson.Unmarshal(in.Tools, &i.Tools)
	}
	return nil
}

// FromAssistant reports whether the model is the item's author.
func (i Item) FromAssistant() bool {
	return i.Role == Assistant || i.Type == Reasoning || i.Type.IsCall()
}

// Continuable reports whether the item is text of the model's own, which an
// engine could go on with.
func (i Item) Continuable() bool { return i.Role == Assistant || i.Type == Reasoning }

// Text is what the item says: its text, its thought, its arguments or its result.
func (i Item) Text() string {
	switch {
	case i.Type.IsCall() || i.Type.IsMCP():
		return i.Arguments + i.Input
	case i.Type == ToolSearchOutput:
		return string(JSON(orEmpty(i.Tools)))
	case i.Output != nil && i.Output.Parts == nil:
		return i.Output.Text
	case i.Type == Reasoning && len(i.Content) == 0:
		return joinText(i.Summary, "\n\n")
	case i.FromAssistant():
		return joinText(i.Content, "")
	}
	return joinText(i.Parts(), "\n")
}

// Parts is the content of a message, or of a call's output if it has parts.
func (i Item) Parts() []Part {
	if i.Output != nil {
		return i.Output.Parts
	}
	return i.Content
}

func joinText(parts []Part, separator string) string {
	texts := make([]string, 0, len(parts))
	for _, part := range parts {
		if part.Type != InputImage {
			texts = append(texts, part.Words())
		}
	}
	return strings.Join(texts, separator)
}

// A CallOutput is a function's result: Parts unless that is nil, else Text.
type CallOutput struct {
	Text  string
	Parts []Part
}

// MarshalJSON writes a string or a list, as the caller did.
func (o CallOutput) MarshalJSON() ([]byte, error) {
	if o.Parts != nil {
		return JSON(o.Parts), nil
	}
	return JSON(o.Text), nil
}

// UnmarshalJSON reads a string or a list.
func (o *CallOutput) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return fastjson.Unmarshal(data, &o.Parts)
	}
	return fastjson.Unmarshal(data, &o.Text)
}
