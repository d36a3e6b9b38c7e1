package responses

import (
	"cmp"
	"encoding/json"

	"respool/api/internal/request"
	"respool/events"
)

// item is any input item, as clients write it.
type item struct {
	Type      events.ItemType   `json:"type"`
	ID        string            `json:"id"`
	Status    string            `json:"status"`
	Role      string            `json:"role"`
	Content   json.RawMessage   `json:"content"`
	Summary   []json.RawMessage `json:"summary"`
	CallID    string            `json:"call_id"`
	Namespace string            `json:"namespace"`
	Name      string            `json:"name"`
	Phase     string            `json:"phase"`
	Encrypted string            `json:"encrypted_content"`
	Input     string            `json:"input"`
	Arguments json.RawMessage   `json:"arguments"`
	Output    json.RawMessage   `json:"output"`
	Execution string            `json:"execution"`
	// Tools is a list, except in a configuration update.
	Tools       json.RawMessage `json:"tools"`
	Author      json.RawMessage `json:"author"`
	Recipient   json.RawMessage `json:"recipient"`
	CurrentTime string          `json:"current_time"`
	Text        json.RawMessage `json:"text"`
	Reasoning   json.RawMessage `json:"reasoning"`
	mcpFields
}

// timeReminder is an item that is stored as the developer's message that it stands for.
const timeReminder events.ItemType = "current_time_reminder"

// Items reads a list of input items.
func Items(c *request.Checker, path string, list []json.RawMessage) (items []events.Item) {
	request.Each(c, path, list, func(path string, in *item) { items = append(items, in.convert(c, path)) })
	return items
}

func (in *item) convert(c *request.Checker, path string) events.Item {
	// The type may be left out of a message and of a reference.
	if in.Type == "" && in.Role == "" && in.ID != "" && !request.IsSet(in.Content) {
		in.Type = events.ItemReference
	}
	out := events.Item{Type: cmp.Or(in.Type, events.Message)}
	switch out.Type {
	case events.ItemReference:
		c.Require(path+".id", in.ID != "")
		return events.Item{Type: events.ItemReference, ID: in.ID}
	case events.MCPList, events.MCPCall, events.MCPApprovalRequest, events.MCPApprovalResponse:
		return in.mcp(c, path)
	case events.CompactionItem:
		c.Require(path+".encrypted_content", in.Encrypted != "")
		out.Encrypted = in.Encrypted
	case events.CompactionTrigger:
		c.Invalid(path, "is a compaction_trigger, which may only be the last item of a response's input")
	case events.Message:
		out = in.message(c, path)
	case events.Reasoning:
		out = in.reasoning(c, path)
	case events.FunctionCall, events.CustomCall:
		out = in.call(c, path)
	case events.FunctionCallOutput, events.CustomCallOutput, events.ClockCallOutput:
		out = in.output(c, path)
	case events.ToolSearchCall, events.ToolSearchOutput:
		out = in.search(c, path)
	case events.AdditionalTools:
		out.Role, out.Tools = events.Developer, in.toolList(c, path)
	case events.ConfigurationUpdate:
		out.Configuration = readConfiguration(c, path, in)
	case events.AgentMessage:
		c.Decode(path+".author", in.Author, &out.Author)
		c.Decode(path+".recipient", in.Recipient, &out.Recipient)
		out.Content = in.content(c, path, events.User)
	case events.ClockCall:
		out.CallID = in.CallID
	case timeReminder:
		c.Require(path+".current_time", in.CurrentTime != "")
		out = timeMessage(in.CurrentTime)
	default:
		c.Unsupported(path+".type", "is %.80q, which is not supported", in.Type)
	}
	c.OneOf(path+".status", in.Status, string(events.InProgress), string(events.Completed), string(events.Incomplete))
	out.ID, out.Status = in.ID, cmp.Or(events.Status(in.Status), events.Completed)
	return out
}

func (in *item) message(c *request.Checker, path string) events.Item {
	c.Require(path+".role", in.Role != "")
	c.OneOf(path+".role", in.Role, "user", "assistant", "system", "developer")
	role := events.Role(in.Role)
	out := c.Message(path+".content", role, in.content(c, path, role))
	c.OneOf(path+".phase", in.Phase, events.Commentary, events.FinalAnswer)
	if role == events.Assistant {
		out.Phase = in.Phase
	}
	return out
}

func (in *item) content(c *request.Checker, path string, role events.Role) []events.Part {
	c.Require(path+".content", request.IsSet(in.Content))
	text, list := c.TextOrList(path+".content", in.Content)
	if text != nil {
		return []events.Part{request.TextPart(role, *text)}
	}
	return convertParts(c, path+".content", role, list)
}

func (in *item) reasoning(c *request.Checker, path string) events.Item {
	out := events.Item{Type: events.Reasoning, Encrypted: in.Encrypted}
	text, list := c.TextOrList(path+".content", in.Content)
	out.Summary = thoughtParts(c, path+".summary", events.SummaryText, in.Summary)
	out.Content = thoughtParts(c, path+".content", events.ReasoningText, list)
	if text != nil {
		out.Content = request.Thought(*text).Content
	}
	return out
}

func (in *item) call(c *request.Checker, path string) events.Item {
	c.Require(path+".call_id", in.CallID != "")
	c.Require(path+".name", in.Name != "" || in.Status == string(events.Incomplete))
	out := events.Item{Type: in.Type, CallID: in.CallID, Namespace: in.Namespace, Name: in.Name}
	if in.Type == events.CustomCall {
		out.Input = in.Input
	} else {
		c.Decode(path+".arguments", in.Arguments, &out.Arguments)
	}
	return out
}

// output reads a tool's output. One with no call id answers no call, so only its own name says where it came from.
func (in *item) output(c *request.Checker, path string) events.Item {
	c.Require(path+".output", request.IsSet(in.Output))
	text, list := c.TextOrList(path+".output", in.Output)
	out := events.Item{Type: in.Type, CallID: in.CallID}
	out.Output = &events.CallOutput{Parts: convertParts(c, path+".output", events.User, list)}
	if text != nil {
		out.Output = &events.CallOutput{Text: *text}
	}
	if in.CallID == "" {
		out.Namespace, out.Name = in.Namespace, in.Name
	}
	return out
}

// search reads the call or the output of a tool search. Those of a search that a provider ran are kept without a call id.
func (in *item) search(c *request.Checker, path string) events.Item {
	c.OneOf(path+".execution", in.Execution, events.ExecutionClient, "server")
	out := events.Item{Type: in.Type}
	if in.Execution != "server" {
		out.CallID = in.CallID
	}
	if in.Type == events.ToolSearchOutput {
		out.Tools = in.toolList(c, path)
		return out
	}
	out.Name = events.ToolSearchFunction
	// The arguments are a string where the model wrote something other than an object.
	if request.IsSet(in.Arguments) && in.Arguments[0] == '"' {
		c.Decode(path+".arguments", in.Arguments, &out.Arguments)
	} else {
		out.Arguments = string(c.Object(path+".arguments", in.Arguments))
	}
	return out
}

func (in *item) toolList(c *request.Checker, path string) []events.Tool {
	path += ".tools"
	c.Require(path, request.IsSet(in.Tools))
	var list []json.RawMessage
	c.Decode(path, in.Tools, &list)
	return append([]events.Tool{}, readTools(c, path, list).declared...)
}
