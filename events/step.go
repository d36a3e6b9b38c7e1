package events

import (
	"encoding/json"
	"maps"
	"slices"
)

// A Step is one part of a response that calls tools or compacts its context: a generation, or work for
// an executor. It is what the current attempt needs beyond the response's prompt, which never changes.
type Step struct {
	// Tasks are an executor's, and so is Trace, since it does not read the request. The other fields are a generation's.
	Tasks []ToolTask `json:"tasks,omitzero"`
	Trace string     `json:"trace,omitzero"`

	// Items are the output so far, as a model reads it. They follow the prompt's, or replace them once those are compacted.
	Items         []Item `json:"items,omitzero"`
	ReplacesItems bool   `json:"replaces_items,omitzero"`
	// Tools are offered after the request's own.
	Tools []Tool `json:"tools,omitzero"`
	// ToolChoice and MaxOutputTokens replace the request's.
	ToolChoice      ToolChoice `json:"tool_choice,omitzero"`
	MaxOutputTokens *int       `json:"max_output_tokens,omitzero"`
	// Summarises says that the output is a summary, to which nothing applies that the request demands of its answer.
	Summarises bool `json:"summarises,omitzero"`
}

// Request returns the request under which the step is generated.
func (s *Step) Request(base *Request) Request {
	r := *base
	r.MCP, r.Compaction = nil, nil
	r.Tools = slices.Concat(base.Tools, s.Tools)
	r.ToolChoice, r.MaxOutputTokens = s.ToolChoice, s.MaxOutputTokens
	if s.Summarises {
		r.Format, r.Stop, r.Logprobs, r.TopLogprobs = Format{}, nil, false, 0
		// A summary of less than the whole history could not stand for it.
		r.Truncate = false
		r.Extras = maps.Clone(r.Extras)
		maps.DeleteFunc(r.Extras, func(name string, _ json.RawMessage) bool { return slices.Contains(grammarExtras, name) })
	}
	return r
}

// applyStep turns a response's prompt into that of the step which its Resume has.
func (p *Prompt) applyStep() {
	step := p.Resume.Step
	p.Request = step.Request(&p.Request)
	p.Summarises = step.Summarises
	if step.ReplacesItems {
		p.Items = nil
	}
	p.Items = append(p.Items, step.Items...)
	p.Continue = p.Continue && len(step.Items) == 0
	p.Resume.Step = nil
	if p.Resume.Transcript == nil {
		p.Resume = nil
	}
}

// A ToolTask asks an executor to call a tool, or to list a server's tools if it has no Name.
type ToolTask struct {
	// Item is the output index of the item that gets the result.
	Item      int    `json:"item"`
	Server    string `json:"server"`
	Name      string `json:"name,omitzero"`
	Arguments string `json:"arguments,omitzero"`
	// Allowed selects the tools to list.
	Allowed *MCPFilter `json:"allowed,omitzero"`
}

// A ToolReport says which task a KindTool delta is about. The deltas of a task that have no
// Outcome carry its text: the result, the tools as a JSON list, or the message of its error.
// The one with an Outcome is the task's last, and has no text.
//
// An executor reports every task, and then sends CloseDone. It sends CloseReleased only if it has begun none.
type ToolReport struct {
	Item    int         `json:"item"`
	Outcome ToolOutcome `json:"outcome,omitzero"`
	// ErrorType and ErrorCode are an MCPError's. The type is empty for a result.
	ErrorType string `json:"error_type,omitzero"`
	ErrorCode int    `json:"error_code,omitzero"`
}

// A ToolOutcome is what an executor knows of a task. The names are stored.
type ToolOutcome string

// The outcomes.
const (
	// ToolAnswered has the server's result or error.
	ToolAnswered ToolOutcome = "answered"
	// ToolUnsent never reached the server, or was turned away before the server had looked at it.
	ToolUnsent ToolOutcome = "unsent"
	// ToolBroken may have reached the server, and lost its connection.
	ToolBroken ToolOutcome = "broken"
	// ToolUnanswered may have reached the server, and another try would fare no better: it took too long, or its answer did not fit.
	ToolUnanswered ToolOutcome = "unanswered"
)
