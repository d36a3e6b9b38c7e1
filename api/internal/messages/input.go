package messages

import (
	"cmp"
	"encoding/json"
	"slices"

	"respool/api/internal/request"
	"respool/events"
)

type message struct {
	Role    string          `json:"role"`
	Content json.RawMessage `json:"content"`
	// The other fields are for a system message.
	ClearAt      string `json:"clear_at"`
	OutputConfig struct {
		Effort string `json:"effort"`
	} `json:"output_config"`
}

// inputBlock is any content block of a request.
type inputBlock struct {
	Type      string          `json:"type"`
	Text      *string         `json:"text"`
	Thinking  string          `json:"thinking"`
	ID        string          `json:"id"`
	Name      string          `json:"name"`
	Input     json.RawMessage `json:"input"`
	Server    string          `json:"server_name"`
	ToolUseID string          `json:"tool_use_id"`
	Content   json.RawMessage `json:"content"`
	IsError   bool            `json:"is_error"`
	Status    string          `json:"status"`
	Source    json.RawMessage `json:"source"`
	Title     string          `json:"title"`
	Context   string          `json:"context"`
	ToolName  string          `json:"tool_name"`
	Tool      json.RawMessage `json:"tool"`
}

// A reader translates a request's messages into items, and follows what they change of its settings.
type reader struct {
	*request.Checker
	tools *request.Toolset
	// effort is the request's, until a system message sets another.
	effort string
}

func (r *reader) messages(list []json.RawMessage) []events.Item {
	var (
		// converted has the items of each message.
		converted [][]events.Item
		// expiring are the indexes of the system messages that last only until the next user's message.
		expiring []int
	)
	request.Each(r.Checker, "messages", list, func(path string, m *message) {
		if m.Role == "user" {
			for _, i := range expiring {
				converted[i] = nil
			}
			expiring = nil
		}
		if m.Role == "system" && m.ClearAt == "next_user_message" {
			expiring = append(expiring, len(converted))
		}
		converted = append(converted, r.message(path, m))
	})
	return slices.Concat(converted...)
}

func (r *reader) message(path string, m *message) []events.Item {
	r.Require(path+".role", m.Role != "")
	r.OneOf(path+".role", m.Role, "user", "assistant", "system")
	r.OneOf(path+".clear_at", m.ClearAt, "next_user_message", "never")
	setsEffort := m.Role == "system" && m.OutputConfig.Effort != ""
	if setsEffort {
		r.effort = r.Effort(path+".output_config.effort", m.OutputConfig.Effort)
	}
	r.Require(path+".content", request.IsSet(m.Content) || setsEffort)
	return r.content(path+".content", events.Role(m.Role), m.Content)
}

// content returns the items of one message's content. Each run of text and images is one message.
func (r *reader) content(path string, role events.Role, content json.RawMessage) []events.Item {
	var (
		items []events.Item
		parts []events.Part
	)
	// add ends the run of parts so far, and then appends more items.
	add := func(more ...events.Item) {
		if parts != nil {
			items = append(items, r.Message(path, role, parts))
			parts = nil
		}
		items = append(items, more...)
	}
	text, list := r.TextOrList(path, content)
	if text != nil {
		parts = append(parts, request.TextPart(role, *text))
	}
	request.Each(r.Checker, path, list, func(path string, b *inputBlock) {
		switch {
		case role == events.Assistant && (b.Type == "redacted_thinking" || b.Type == mcpListing || b.isHostedSearch()):
		case role == events.Assistant && b.Type == "thinking":
			add(request.Thought(b.Thinking))
		case role == events.Assistant && (b.Type == "tool_use" || b.Type == mcpUse):
			add(r.call(path, b))
		case role == events.User && b.Type == "tool_result", b.Type == mcpResult:
			add(r.result(path, b))
		case role == events.System && (b.Type == "tool_addition" || b.Type == "tool_removal"):
			r.changeTools(path, b)
		default:
			parts = append(parts, r.parts(path, role, b)...)
		}
	})
	add()
	return items
}

// isHostedSearch reports whether the block records a tool search that Anthropic's servers ran.
func (b *inputBlock) isHostedSearch() bool {
	return b.Type == "tool_search_tool_result" || b.Type == "server_tool_use" && hostedSearch.MatchString(b.Name)
}

func (r *reader) call(path string, b *inputBlock) events.Item {
	r.Require(path+".id", b.ID != "")
	r.Require(path+".name", b.Name != "")
	arguments := "{}"
	input := r.Object(path+".input", b.Input)
	if input != nil {
		arguments = string(events.JSON(input))
	}
	return events.Item{
		Type: events.FunctionCall, Status: events.Completed, CallID: b.ID, Namespace: b.Server, Name: b.Name, Arguments: arguments,
	}
}

func (r *reader) result(path string, b *inputBlock) events.Item {
	r.Require(path+".tool_use_id", b.ToolUseID != "")
	r.OneOf(path+".status", b.Status, "completed", "failed", "running")
	if b.Status == "running" {
		r.Unsupported(path+".status", `is "running", but a call can have only one result; send it when the tool has ended`)
	}
	text, list := r.TextOrList(path+".content", b.Content)
	output := &events.CallOutput{Text: *cmp.Or(text, new(""))}
	request.Each(r.Checker, path+".content", list, func(path string, b *inputBlock) {
		output.Parts = append(output.Parts, r.parts(path, events.User, b)...)
	})
	// The model first read a hosted call's result as plain text, and the engine's cache has it so.
	if b.Type == mcpResult && len(output.Parts) == 1 && output.Parts[0].Type == events.InputText {
		output = &events.CallOutput{Text: output.Parts[0].Text}
	}
	// Claude Code cannot compact a history whose last result overflows the context, and it reads a PDF whole.
	r.ShortenPDFs(output.Parts)
	// Chat templates have no flag for a failed call, so the text must say it.
	failed := b.IsError || b.Status == "failed"
	if failed && output.Parts != nil {
		output.Parts = slices.Insert(output.Parts, 0, request.TextPart(events.User, "Error:"))
	} else if failed {
		output.Text = "Error: " + output.Text
	}
	return events.Item{Type: events.FunctionCallOutput, Status: events.Completed, CallID: b.ToolUseID, Output: output}
}
