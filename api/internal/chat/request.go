// Package chat is the Chat Completions dialect.
package chat

import (
	"cmp"
	"encoding/json"
	"slices"

	"respool/api/internal/dialect"
	"respool/api/internal/request"
	"respool/events"
)

const maxChoices = 128

// Dialect returns the dialect.
func Dialect() *dialect.Dialect {
	return &dialect.Dialect{
		Parse:           parse,
		NewView:         newView,
		Envelope:        dialect.OpenAIEnvelope,
		Params:          map[string]string{"input": "messages", "text.format": "response_format"},
		PostponeHeaders: true,
	}
}

type parameters struct {
	request.OpenAI
	Messages            []json.RawMessage `json:"messages"`
	MaxTokens           *float64          `json:"max_tokens"`
	MaxCompletionTokens *float64          `json:"max_completion_tokens"`
	N                   *int              `json:"n"`
	Tools               []json.RawMessage `json:"tools"`
	ToolChoice          json.RawMessage   `json:"tool_choice"`
	ReasoningEffort     string            `json:"reasoning_effort"`
	Verbosity           string            `json:"verbosity"`
	Modalities          []string          `json:"modalities"`
	ContinueFinal       bool              `json:"continue_final_message"`
	AddGenerationPrompt *bool             `json:"add_generation_prompt"`
	// Reasoning and Thinking are how OpenRouter and DeepSeek spell the effort.
	Reasoning struct {
		Effort string `json:"effort"`
	} `json:"reasoning"`
	Thinking struct {
		Type string `json:"type"`
	} `json:"thinking"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
	ResponseFormat *struct {
		Type   string        `json:"type"`
		Schema events.Format `json:"json_schema"`
	} `json:"response_format"`
}

type tool struct {
	Type     string      `json:"type"`
	Function events.Tool `json:"function"`
}

func (t *tool) check(c *request.Checker, path string) {
	if t.Type != "function" && t.Type != "" {
		c.Unsupported(path+".type", "is %.80q, and only function tools are supported", t.Type)
	}
	c.Require(path+".function.name", t.Function.Name != "")
}

func parse(body []byte) (*request.Call, error) {
	var in parameters
	c := request.Open(body, &in)
	call := c.OpenAICall(&in.OpenAI)
	c.Refuse("functions", "use tools")
	c.Refuse("function_call", "use tool_choice")
	c.Refuse("audio", "respool generates only text")
	c.Refuse("web_search_options", "respool runs no hosted tools")
	if slices.ContainsFunc(in.Modalities, func(m string) bool { return m != "text" }) {
		c.Unsupported("modalities", "may hold only text")
	}
	request.InRange(c, "n", in.N, 1, maxChoices)
	call.Choices = *cmp.Or(in.N, new(1))
	call.IncludeUsage = in.StreamOptions.IncludeUsage

	r := &call.Request
	r.MaxOutputTokens = cmp.Or(c.Budget("max_completion_tokens", in.MaxCompletionTokens), c.Budget("max_tokens", in.MaxTokens))
	thinkingEffort := map[string]string{"enabled": "medium", "disabled": events.NoReasoning}[in.Thinking.Type]
	r.ReasoningEffort = cmp.Or(
		c.Effort("reasoning_effort", in.ReasoningEffort),
		c.Effort("reasoning.effort", in.Reasoning.Effort),
		thinkingEffort,
	)
	r.Verbosity = in.Verbosity
	c.OneOf("verbosity", in.Verbosity, "low", "medium", "high")
	if format := in.ResponseFormat; format != nil {
		format.Schema.Type = format.Type
		r.Format = c.Format("response_format", "response_format.json_schema", format.Schema)
	}
	request.Each(c, "tools", in.Tools, func(path string, t *tool) {
		t.check(c, path)
		c.AddTool(r, path+".function", "parameters", t.Function)
	})
	c.Choose(r, toolChoice(c, in.ToolChoice))

	c.Require("messages", len(in.Messages) > 0)
	request.Each(c, "messages", in.Messages, func(path string, m *message) {
		call.Input = append(call.Input, m.convert(c, path)...)
	})
	if in.ContinueFinal {
		if len(call.Input) > 0 && !call.Input[len(call.Input)-1].Continuable() {
			c.Invalid("continue_final_message", "needs a last message from the assistant, with no tool calls")
		}
		call.MarkUnfinished()
	} else if in.AddGenerationPrompt != nil && !*in.AddGenerationPrompt {
		c.Unsupported("add_generation_prompt", "may be false only with continue_final_message")
	}
	return call, c.Err()
}

func toolChoice(c *request.Checker, data json.RawMessage) events.ToolChoice {
	const param = "tool_choice"
	var choice events.ToolChoice
	if len(data) == 0 || data[0] != '{' {
		c.Decode(param, data, &choice.Mode)
		return choice
	}
	var named tool
	c.Decode(param, data, &named)
	if named.Type != "allowed_tools" {
		named.check(c, param)
		return events.ToolChoice{Mode: events.ChooseRequired, Name: named.Function.Name}
	}
	var in struct {
		Allowed struct {
			Mode  string            `json:"mode"`
			Tools []json.RawMessage `json:"tools"`
		} `json:"allowed_tools"`
	}
	c.Decode(param, data, &in)
	choice = events.ToolChoice{Mode: cmp.Or(in.Allowed.Mode, events.ChooseAuto), Allowed: []string{}}
	request.Each(c, param+".allowed_tools.tools", in.Allowed.Tools, func(path string, t *tool) {
		t.check(c, path)
		choice.Allowed = append(choice.Allowed, t.Function.Name)
	})
	return choice
}
