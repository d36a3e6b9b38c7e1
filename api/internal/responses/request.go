// Package responses is the Responses dialect. Its stream is the log itself.
package responses

import (
	"cmp"
	"encoding/json"
	"slices"

	"respool/api/internal/wire"
	"respool/events"
)

// Dialect gives the dialect.
func Dialect() *wire.Dialect {
	return &wire.Dialect{Parse: parse, NewView: newView, Envelope: wire.OpenAIEnvelope}
}

type request struct {
	wire.OpenAI
	Input              json.RawMessage   `json:"input"`
	Instructions       *string           `json:"instructions"`
	PreviousResponseID string            `json:"previous_response_id"`
	Background         bool              `json:"background"`
	Include            []string          `json:"include"`
	MaxOutputTokens    *float64          `json:"max_output_tokens"`
	MaxToolCalls       *float64          `json:"max_tool_calls"`
	Tools              []json.RawMessage `json:"tools"`
	ToolChoice         json.RawMessage   `json:"tool_choice"`
	Truncation         string            `json:"truncation"`
	N                  *int              `json:"n"`
	Text               struct {
		Format    *events.Format `json:"format"`
		Verbosity string         `json:"verbosity"`
	} `json:"text"`
	Reasoning struct {
		Effort          string `json:"effort"`
		Summary         string `json:"summary"`
		GenerateSummary string `json:"generate_summary"`
	} `json:"reasoning"`
}

func parse(body []byte) (*wire.Call, error) {
	var in request
	c := wire.Open(body, &in)
	call := c.OpenAICall(&in.OpenAI)
	refuseWhatWeLack(c, &in)

	r := &call.Request
	r.Instructions, r.PreviousResponseID, r.Background = in.Instructions, in.PreviousResponseID, in.Background
	r.MaxOutputTokens, r.MaxToolCalls = c.Budget("max_output_tokens", in.MaxOutputTokens), c.Budget("max_tool_calls", in.MaxToolCalls)
	r.Logprobs = r.Logprobs || slices.Contains(in.Include, "message.output_text.logprobs")
	if in.Text.Format != nil {
		r.Format = c.Format("text.format", "text.format", *in.Text.Format)
	}
	r.Verbosity = in.Text.Verbosity
	c.OneOf("text.verbosity", r.Verbosity, "low", "medium", "high")
	r.ReasoningEffort = c.Effort("reasoning.effort", in.Reasoning.Effort)
	if summary := cmp.Or(in.Reasoning.Summary, in.Reasoning.GenerateSummary); summary != "none" {
		c.OneOf("reasoning.summary", summary, "auto", "concise", "detailed")
		r.ReasoningSummary = summary
	}
	wire.Each(c, "tools", in.Tools, func(path string, tool *events.Tool) {
		if c.Require(path+".type", tool.Type != ""); tool.Type != "function" {
			c.Unsupported(path+".type", "is %.80q, and only function tools are supported", tool.Type)
		}
		c.AddTool(r, path, "parameters", *tool)
	})
	c.Choose(r, toolChoice(c, in.ToolChoice))

	switch text, list := c.TextOrList("input", in.Input); {
	case text == nil:
		wire.Each(c, "input", list, func(path string, in *item) { call.Input = append(call.Input, in.convert(c, path)) })
	case *text != "" || in.PreviousResponseID == "":
		call.Input = []events.Item{c.Message("input", events.User, []events.Part{wire.TextPart(events.User, *text)})}
	}
	return call, c.Err()
}

func refuseWhatWeLack(c *wire.Checker, in *request) {
	c.Refuse("conversation", "chain responses with previous_response_id")
	c.Refuse("prompt", "send the text as instructions and input")
	c.Refuse("context_management", "shorten the input yourself")
	c.OneOf("truncation", in.Truncation, "auto", "disabled")
	if in.Truncation == "auto" {
		c.Unsupported("truncation", "cannot be auto; shorten the input yourself")
	}
	// These are Chat Completions' names. Ignoring one would silently change the answer.
	c.Refuse("messages", "the Responses API calls it input")
	c.Refuse("max_tokens", "the Responses API calls it max_output_tokens")
	c.Refuse("max_completion_tokens", "the Responses API calls it max_output_tokens")
	c.Refuse("response_format", "the Responses API calls it text.format")
	c.Refuse("reasoning_effort", "the Responses API calls it reasoning.effort")
	if in.N != nil && *in.N != 1 {
		c.Unsupported("n", "must be 1; create one response for each answer")
	}
}

func toolChoice(c *wire.Checker, data json.RawMessage) events.ToolChoice {
	const param = "tool_choice"
	type named struct {
		Type string `json:"type"`
		Name string `json:"name"`
	}
	var in struct {
		Type  string            `json:"type"`
		Name  string            `json:"name"`
		Mode  string            `json:"mode"`
		Tools []json.RawMessage `json:"tools"`
	}
	if len(data) == 0 || data[0] != '{' {
		c.Decode(param, data, &in.Mode)
		return events.ToolChoice{Mode: in.Mode}
	}
	c.Decode(param, data, &in)
	name := func(path string, tool *named) string {
		if tool.Type != "function" {
			c.Unsupported(path+".type", "is %.80q, and only functions can be chosen", tool.Type)
		}
		c.Require(path+".name", tool.Name != "")
		return tool.Name
	}
	if in.Type != "allowed_tools" {
		return events.ToolChoice{Mode: events.ChooseRequired, Name: name(param, &named{in.Type, in.Name})}
	}
	choice := events.ToolChoice{Mode: cmp.Or(in.Mode, events.ChooseAuto), Allowed: []string{}}
	wire.Each(c, param+".tools", in.Tools, func(path string, tool *named) { choice.Allowed = append(choice.Allowed, name(path, tool)) })
	return choice
}
