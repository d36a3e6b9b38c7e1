// Package messages is Anthropic's Messages dialect.
package messages

import (
	"cmp"
	"encoding/json"
	"net/http"

	"respool/api/internal/dialect"
	"respool/api/internal/request"
	"respool/events"
)

// Dialect returns the dialect.
func Dialect() *dialect.Dialect {
	return &dialect.Dialect{
		Parse:           parse,
		NewView:         newView,
		Envelope:        envelope,
		ErrorEvent:      "error",
		Params:          map[string]string{"input": "messages", "text.format": "output_config.format"},
		PostponeHeaders: true,
	}
}

type parameters struct {
	request.Common
	Messages      []json.RawMessage `json:"messages"`
	System        json.RawMessage   `json:"system"`
	MaxTokens     *float64          `json:"max_tokens"`
	StopSequences json.RawMessage   `json:"stop_sequences"`
	Tools         []json.RawMessage `json:"tools"`
	ToolChoice    *struct {
		Type       string `json:"type"`
		Name       string `json:"name"`
		SingleCall bool   `json:"disable_parallel_tool_use"`
	} `json:"tool_choice"`
	Thinking struct {
		Type string `json:"type"`
	} `json:"thinking"`
	OutputConfig struct {
		Effort string         `json:"effort"`
		Format *events.Format `json:"format"`
	} `json:"output_config"`
	OutputFormat *events.Format `json:"output_format"`
}

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description *string         `json:"description"`
	Schema      json.RawMessage `json:"input_schema"`
	Strict      *bool           `json:"strict"`
}

func parse(body []byte) (*request.Call, error) {
	call, err := ParseCount(body)
	if err == nil && call.Request.MaxOutputTokens == nil {
		return nil, request.Missing("max_tokens")
	}
	return call, err
}

// ParseCount reads a request whose tokens are to be counted, which needs no max_tokens.
func ParseCount(body []byte) (*request.Call, error) {
	var in parameters
	c := request.Open(body, &in)
	call := c.Call(&in.Common)
	c.Refuse("mcp_servers", "respool runs no hosted tools")
	c.Refuse("thread", "send the whole history as messages")
	c.Refuse("container", "respool runs no hosted tools")

	r := &call.Request
	r.MaxOutputTokens = c.Budget("max_tokens", in.MaxTokens)
	r.Stop = c.Stop("stop_sequences", in.StopSequences)
	if format := cmp.Or(in.OutputConfig.Format, in.OutputFormat); format != nil {
		format.Strict = new(true) // this dialect promises that the answer follows the schema
		r.Format = c.Format("output_config.format", "output_config.format", *format)
	}
	r.ReasoningEffort = c.Effort("output_config.effort", in.OutputConfig.Effort)
	c.OneOf("thinking.type", in.Thinking.Type, "enabled", "adaptive", "disabled")
	// In this dialect a model thinks only when asked to.
	switch in.Thinking.Type {
	case "", "disabled":
		r.ReasoningEffort = events.NoReasoning
		r.EffortImplied = in.Thinking.Type == ""
		call.HideReasoning = true
	case "enabled":
		r.ReasoningEffort = cmp.Or(r.ReasoningEffort, "medium")
	}
	addTools(c, r, &in)

	if request.IsSet(in.System) {
		system := convertContent(c, "system", events.System, in.System)
		if len(system) > 0 {
			r.Instructions = new(system[0].Text())
		}
	}
	c.Require("messages", len(in.Messages) > 0)
	request.Each(c, "messages", in.Messages, func(path string, m *message) {
		call.Input = append(call.Input, m.convert(c, path)...)
	})
	// An empty last message of the assistant has nothing to continue. Without it, an engine that cannot continue can serve the request.
	if last := len(call.Input) - 1; last >= 0 && call.Input[last].Continuable() && call.Input[last].Text() == "" {
		call.Input = call.Input[:last]
	}
	call.MarkUnfinished()
	return call, c.Err()
}

func addTools(c *request.Checker, r *events.Request, in *parameters) {
	request.Each(c, "tools", in.Tools, func(path string, t *tool) {
		if t.Type != "" && t.Type != "custom" {
			c.Unsupported(path+".type", "is %.80q, and only your own tools are supported", t.Type)
		}
		c.AddTool(r, path, "input_schema", events.Tool{Name: t.Name, Description: t.Description, Parameters: t.Schema, Strict: t.Strict})
	})
	if in.ToolChoice == nil {
		return
	}
	kind := in.ToolChoice.Type
	c.Require("tool_choice.type", kind != "")
	c.OneOf("tool_choice.type", kind, "auto", "none", "any", "tool")
	choice := events.ToolChoice{Mode: kind}
	if kind == "any" || kind == "tool" {
		choice.Mode = events.ChooseRequired
	}
	if kind == "tool" {
		choice.Name = in.ToolChoice.Name
		c.Require("tool_choice.name", choice.Name != "")
	}
	c.Choose(r, choice)
	r.SingleCall = in.ToolChoice.SingleCall
}

var errorTypes = map[int]string{
	http.StatusUnauthorized:          "authentication_error",
	http.StatusForbidden:             "permission_error",
	http.StatusNotFound:              "not_found_error",
	http.StatusRequestEntityTooLarge: "request_too_large",
	http.StatusTooManyRequests:       "rate_limit_error",
}

func envelope(p *events.Problem) any {
	type details struct {
		ErrorCode string `json:"error_code"`
	}
	type errorBody struct {
		Type       string  `json:"type"`
		Message    string  `json:"message"`
		Param      string  `json:"param,omitzero"`
		Code       string  `json:"code,omitzero"`
		ResponseID string  `json:"response_id,omitzero"`
		Details    details `json:"details,omitzero"`
	}
	out := errorBody{
		Type: cmp.Or(errorTypes[p.Status], "invalid_request_error"), Message: p.Message, Param: p.Param, Code: p.Code, ResponseID: p.ResponseID,
	}
	if p.Param == "thread" {
		// On this code, Anthropic's SDKs send the request again with its whole history.
		out.Details.ErrorCode = "thread_unsupported_request"
	}
	if p.Status >= http.StatusInternalServerError {
		out.Type = "api_error"
	}
	if p.Code == events.CodeContextLength {
		// Anthropic's clients know an overflow by these words.
		out.Message = "prompt is too long: " + out.Message
	}
	return struct {
		Type  string    `json:"type"`
		Error errorBody `json:"error"`
	}{"error", out}
}
