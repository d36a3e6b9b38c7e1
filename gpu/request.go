package gpu

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"respool/events"
	"respool/internal/chatstream"
)

// sampling is what chat and completions requests share.
type sampling struct {
	Model            string         `json:"model"`
	Stream           bool           `json:"stream,omitzero"`
	StreamOptions    *streamOptions `json:"stream_options,omitzero"`
	MaxTokens        *int           `json:"max_tokens,omitzero"`
	Temperature      *float64       `json:"temperature,omitzero"`
	TopP             *float64       `json:"top_p,omitzero"`
	PresencePenalty  *float64       `json:"presence_penalty,omitzero"`
	FrequencyPenalty *float64       `json:"frequency_penalty,omitzero"`
	Stop             []string       `json:"stop,omitzero"`
	ReturnTokenIDs   bool           `json:"return_token_ids,omitzero"`
}

type streamOptions struct {
	IncludeUsage bool `json:"include_usage"`
}

// conversation is the part of a chat request that decides the prompt.
type conversation struct {
	Messages            []message                  `json:"messages"`
	Tools               []tool                     `json:"tools,omitzero"`
	TemplateKwargs      map[string]json.RawMessage `json:"chat_template_kwargs,omitzero"`
	ContinueFinal       bool                       `json:"continue_final_message,omitzero"`
	AddGenerationPrompt *bool                      `json:"add_generation_prompt,omitzero"`
}

type chatRequest struct {
	sampling
	conversation
	ToolChoice      toolChoice      `json:"tool_choice,omitzero"`
	ParallelCalls   *bool           `json:"parallel_tool_calls,omitzero"`
	ResponseFormat  *responseFormat `json:"response_format,omitzero"`
	ReasoningEffort string          `json:"reasoning_effort,omitzero"`
	Logprobs        bool            `json:"logprobs,omitzero"`
	TopLogprobs     *int            `json:"top_logprobs,omitzero"`

	// The switches that turn an engine's own parsing off.
	ReasoningFormat     string `json:"reasoning_format,omitzero"`
	SeparateReasoning   *bool  `json:"separate_reasoning,omitzero"`
	SkipSpecialTokens   *bool  `json:"skip_special_tokens,omitzero"`
	SpacesBetweenTokens *bool  `json:"spaces_between_special_tokens,omitzero"`

	extras map[string]json.RawMessage
}

type tool struct {
	Type     string       `json:"type"`
	Function toolFunction `json:"function"`
}

type toolFunction struct {
	Name        string          `json:"name"`
	Description *string         `json:"description,omitzero"`
	Parameters  json.RawMessage `json:"parameters,omitzero"`
	Strict      *bool           `json:"strict,omitzero"`
}

type toolChoice struct{ mode, name string }

func (c toolChoice) MarshalJSON() ([]byte, error) {
	if c.name != "" {
		return events.JSON(tool{Type: "function", Function: toolFunction{Name: c.name}}), nil
	}
	return events.JSON(c.mode), nil
}

type responseFormat struct {
	Type   string      `json:"type"`
	Schema *jsonSchema `json:"json_schema,omitzero"`
}

type jsonSchema struct {
	Name        string          `json:"name"`
	Description *string         `json:"description,omitzero"`
	Schema      json.RawMessage `json:"schema"`
	Strict      *bool           `json:"strict,omitzero"`
}

func newChatRequest(model events.Model, format string, prompt *events.Prompt) *chatRequest {
	r := &prompt.Request
	c := &chatRequest{
		sampling: sampling{
			Model: model.SourceName(), Stream: true, StreamOptions: &streamOptions{IncludeUsage: true},
			MaxTokens: r.MaxOutputTokens, Temperature: r.Temperature, TopP: r.TopP,
			PresencePenalty: r.PresencePenalty, FrequencyPenalty: r.FrequencyPenalty, Stop: r.Stop,
		},
		conversation: conversation{Messages: buildMessages(prompt, model.Engine)},
	}
	if prompt.Resume != nil && r.MaxOutputTokens != nil {
		c.MaxTokens = new(*r.MaxOutputTokens - prompt.Resume.Tokens)
	}
	if r.Logprobs {
		c.Logprobs, c.TopLogprobs = true, &r.TopLogprobs
		if model.Engine == llamaCpp {
			c.TopLogprobs = new(max(r.TopLogprobs, 1)) // it reads zero as none at all
		}
	}
	c.setExtras(r, model.Engine)
	c.setSeed(prompt, model.Engine)
	c.setTools(r, model.Engine)
	c.setFormat(r, model.Engine)
	c.setEffort(chatstream.Effort(r, format), model.Engine)
	if prompt.Continue {
		c.prefill(model.Engine, "", "")
	} else if kindOf(model.Engine).prefills && c.endsWithAssistant() {
		// The engine would continue that message. An empty one from the user makes it start another.
		c.Messages = append(c.Messages, message{Role: "user"})
	}
	return c
}

func (c *chatRequest) endsWithAssistant() bool {
	return len(c.Messages) > 0 && c.Messages[len(c.Messages)-1].Role == "assistant"
}

func isSet(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }

// setExtras passes the client's engine-specific fields on, with the repetition penalty under the engine's name for it.
func (c *chatRequest) setExtras(r *events.Request, engine string) {
	c.extras = maps.Clone(r.Extras)
	_ = json.Unmarshal(c.extras["chat_template_kwargs"], &c.TemplateKwargs) // absent, or checked to be an object
	delete(c.extras, "chat_template_kwargs")

	from, to := "repeat_penalty", "repetition_penalty"
	if engine == llamaCpp {
		from, to = to, from
	}
	if _, known := kinds[engine]; known && c.extras[from] != nil {
		c.extras[to] = c.extras[from]
		delete(c.extras, from)
	}
}

// setSeed makes sampling repeatable, so that an interrupted answer can be generated again. An unknown engine might refuse a seed.
func (c *chatRequest) setSeed(prompt *events.Prompt, engine string) {
	_, known := kinds[engine]
	greedy := c.Temperature != nil && *c.Temperature == 0
	if !known || greedy || prompt.Seed == 0 || c.extras["seed"] != nil {
		return
	}
	if c.extras == nil {
		c.extras = map[string]json.RawMessage{}
	}
	c.extras["seed"] = events.JSON(prompt.Seed)
}

// setTools offers only what may be called, so that tool_choice "none" and
// allowed_tools take effect on engines that ignore them.
func (c *chatRequest) setTools(r *events.Request, engine string) {
	offered := r.CallableTools()
	if len(offered) == 0 {
		return
	}
	c.ToolChoice = toolChoice{mode: cmp.Or(r.ToolChoice.Mode, events.ChooseAuto)}
	c.ParallelCalls = new(!r.SingleCall && r.ToolChoice.Name == "")
	// llama-server ignores a name, so there it is the only tool, and required.
	if r.ToolChoice.Name != "" && engine != llamaCpp {
		c.ToolChoice.name = r.ToolChoice.Name
		offered = r.Tools
	}
	for _, t := range offered {
		if !isSet(t.Parameters) {
			t.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		c.Tools = append(c.Tools, tool{Type: "function", Function: toolFunction{t.Name, t.Description, t.Parameters, t.Strict}})
	}
}

func (c *chatRequest) setFormat(r *events.Request, engine string) {
	switch format := r.Format; {
	case !format.IsJSON():
	case r.ToolChoice.Mode == events.ChooseRequired:
		// The answer must be a call, and an engine would let the format's grammar forbid one.
	case format.Type == events.FormatJSONSchema:
		c.ResponseFormat = &responseFormat{format.Type, &jsonSchema{format.Name, format.Description, format.Schema, format.Strict}}
	case engine == llamaCpp:
		// It ignores json_object, and enforces the same thing as a schema.
		c.ResponseFormat = &responseFormat{events.FormatJSONSchema, &jsonSchema{Name: "object", Schema: json.RawMessage(`{"type":"object"}`)}}
	default:
		c.ResponseFormat = &responseFormat{Type: format.Type}
	}
}

// setEffort sets both the request's field and the chat template's arguments, since each
// engine reads only one of them. The caller's own kwargs win.
func (c *chatRequest) setEffort(effort, engine string) {
	if effort == "" {
		return
	}
	thinking := effort != events.NoReasoning
	if _, known := kinds[engine]; known && effort == "xhigh" {
		effort = "high"
	}
	if thinking || (engine != vLLM && engine != sgLang) {
		c.ReasoningEffort = effort
	}
	if engine == ollama {
		return
	}
	kwargs := map[string]json.RawMessage{"enable_thinking": events.JSON(thinking)}
	if thinking {
		kwargs["reasoning_effort"] = events.JSON(effort)
	}
	maps.Copy(kwargs, c.TemplateKwargs)
	c.TemplateKwargs = kwargs
}

// prefill makes the engine continue the last assistant message, after adding
// the texts to it.
func (c *chatRequest) prefill(engine, thought, answer string) {
	last := &c.Messages[len(c.Messages)-1]
	last.ReasoningContent += thought
	last.Content.text += answer
	if engine == llamaCpp && last.Content.text != "" {
		// It reports the newline before a thought's closing tag, and writes another.
		last.ReasoningContent = strings.TrimSuffix(last.ReasoningContent, "\n")
	}
	if kindOf(engine).continueFlag {
		c.ContinueFinal, c.AddGenerationPrompt = true, new(false)
	}
}

func (c *chatRequest) encode(engine string) []byte {
	if engine == vLLM || engine == ollama {
		for i := range c.Messages {
			c.Messages[i].Reasoning = c.Messages[i].ReasoningContent
		}
	}
	return withExtras(c, c.extras)
}

// withExtras encodes a request with the caller's own fields added.
func withExtras(request any, extras map[string]json.RawMessage) []byte {
	body := events.JSON(request)
	if len(extras) == 0 {
		return body
	}
	body[len(body)-1] = ','
	return append(body, events.JSON(extras)[1:]...)
}
