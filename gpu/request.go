package gpu

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"respool/events"
	"respool/internal/chatstream"
	"respool/internal/fastjson"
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
	EnableThinking  json.RawMessage `json:"enable_thinking,omitzero"`
	Logprobs        bool            `json:"logprobs,omitzero"`
	TopLogprobs     *int            `json:"top_logprobs,omitzero"`
	parserSwitches

	extras map[string]json.RawMessage
	// kind is that of the engine which the request is for.
	kind *kind
}

// parserSwitches are the fields that turn an engine's own parsing off.
type parserSwitches struct {
	ReasoningFormat     string `json:"reasoning_format,omitzero"`
	SeparateReasoning   *bool  `json:"separate_reasoning,omitzero"`
	SkipSpecialTokens   *bool  `json:"skip_special_tokens,omitzero"`
	SpacesBetweenTokens *bool  `json:"spaces_between_special_tokens,omitzero"`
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

func (g generation) newChatRequest(prompt *events.Prompt) *chatRequest {
	r := &prompt.Request
	c := &chatRequest{
		sampling: sampling{
			Model: g.model.SourceName(), Stream: true, StreamOptions: &streamOptions{IncludeUsage: true},
			MaxTokens: g.budget(prompt), Temperature: r.Temperature, TopP: r.TopP,
			PresencePenalty: r.PresencePenalty, FrequencyPenalty: r.FrequencyPenalty, Stop: g.stopSequences(prompt),
		},
		conversation: conversation{Messages: buildMessages(prompt, g.kind.history)},
		kind:         g.kind,
	}
	switch {
	case g.format == kimiFormat:
		numberKimiCalls(c.Messages)
	case g.format == shortIDFormat || g.variant.shortCallIDs:
		shortenCallIDs(c.Messages)
	}
	if r.Logprobs {
		c.Logprobs, c.TopLogprobs = true, new(max(r.TopLogprobs, g.kind.leastTopLogprobs))
	}
	c.setExtras(r)
	g.setCacheFields(c, prompt)
	if !g.variant.withoutSeed {
		c.setSeed(prompt)
	}
	c.setTools(r)
	if r.ToolChoice.Mode == events.ChooseRequired && g.kind.forcesOnlyStrictArguments && !g.variant.withoutStrict {
		c.makeToolsStrict()
	}
	if !g.variant.withoutFormat {
		c.setFormat(r)
	}
	c.setEffort(chatstream.Effort(r, g.format), g.variant)
	if prompt.Continue {
		c.prefill("", "")
	} else if g.kind.history.prefills && c.endsWithAssistant() {
		// The engine would continue that message. An empty one from the user makes it start another.
		c.Messages = append(c.Messages, message{Role: roleUser})
	}
	return c
}

// budget returns the most tokens that the engine is to generate, or nil to leave that to it.
func (g generation) budget(prompt *events.Prompt) *int {
	asked := prompt.Request.MaxOutputTokens
	budget := g.kind.budgetIfNone
	switch {
	case g.variant.withoutBudget, asked == nil && budget == 0:
		return nil
	case asked != nil && prompt.Resume != nil:
		budget = *asked - prompt.Resume.Tokens
	case asked != nil:
		budget = *asked
	}
	if g.variant.maxBudget > 0 {
		budget = min(budget, g.variant.maxBudget)
	}
	if g.kind.refusesLargeBudget && g.model.Context > 0 && budget >= g.model.Context {
		// The context is the tighter bound.
		return nil
	}
	return &budget
}

func (c *chatRequest) endsWithAssistant() bool {
	return len(c.Messages) > 0 && c.Messages[len(c.Messages)-1].Role == roleAssistant
}

// setExtras passes the client's engine-specific fields on, each under the engine's name for it.
func (c *chatRequest) setExtras(r *events.Request) {
	c.extras = maps.Clone(r.Extras)
	_ = json.Unmarshal(c.extras["chat_template_kwargs"], &c.TemplateKwargs) // absent, or checked to be an object
	delete(c.extras, "chat_template_kwargs")

	for from, to := range c.kind.renamedExtras {
		if value := c.extras[from]; value != nil {
			c.extras[to] = value
			delete(c.extras, from)
		}
	}
	for from, key := range c.kind.structuredExtras {
		if value := c.extras[from]; value != nil {
			structured := map[string]json.RawMessage{}
			_ = json.Unmarshal(c.extras["structured_outputs"], &structured) // absent, or checked to be an object
			structured[key] = value
			c.extras["structured_outputs"] = events.JSON(structured)
			delete(c.extras, from)
		}
	}
}

// setSeed makes sampling repeatable, so that an interrupted answer can be generated again.
func (c *chatRequest) setSeed(prompt *events.Prompt) {
	greedy := c.Temperature != nil && *c.Temperature == 0
	if !c.kind.takesSeed || greedy || prompt.Seed == 0 || c.extras["seed"] != nil {
		return
	}
	c.setExtra("seed", events.JSON(prompt.Seed))
}

func (c *chatRequest) setExtra(name string, value json.RawMessage) {
	if c.extras == nil {
		c.extras = map[string]json.RawMessage{}
	}
	c.extras[name] = value
}

// setTools offers only what may be called, so that tool_choice "none" and
// allowed_tools take effect on engines that ignore them.
func (c *chatRequest) setTools(r *events.Request) {
	offered := r.CallableTools()
	if len(offered) == 0 {
		return
	}
	c.ToolChoice = toolChoice{mode: cmp.Or(r.ToolChoice.Mode, events.ChooseAuto)}
	c.ParallelCalls = new(!r.SingleCall && r.ToolChoice.Name == "")
	// Where a name is ignored, that tool is the only one offered, and a call is required.
	if r.ToolChoice.Name != "" && !c.kind.ignoresCallName {
		c.ToolChoice.name = r.ToolChoice.Name
		offered = r.Tools
	}
	for _, t := range offered {
		if !chatstream.IsSet(t.Parameters) {
			t.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
		}
		c.Tools = append(c.Tools, tool{Type: "function", Function: toolFunction{t.Name, t.Description, t.Parameters, t.Strict}})
	}
}

// makeToolsStrict has the engine keep a call's arguments to the tool's schema.
func (c *chatRequest) makeToolsStrict() {
	for i := range c.Tools {
		function := &c.Tools[i].Function
		function.Strict = new(true)
		// A schema without a type would allow any JSON value.
		var schema map[string]json.RawMessage
		if json.Unmarshal(function.Parameters, &schema) == nil && schema["type"] == nil {
			schema["type"] = json.RawMessage(`"object"`)
			function.Parameters = events.JSON(schema)
		}
	}
}

func (c *chatRequest) setFormat(r *events.Request) {
	switch format := r.Format; {
	case !format.IsJSON():
	case r.ToolChoice.Mode == events.ChooseRequired:
		// The answer must be a call, and an engine would let the format's grammar forbid one.
	case format.Type == events.FormatJSONSchema:
		c.ResponseFormat = &responseFormat{format.Type, &jsonSchema{format.Name, format.Description, format.Schema, format.Strict}}
	case c.kind.ignoresJSONObject:
		c.ResponseFormat = &responseFormat{events.FormatJSONSchema, &jsonSchema{Name: "object", Schema: json.RawMessage(`{"type":"object"}`)}}
	default:
		c.ResponseFormat = &responseFormat{Type: format.Type}
	}
}

// prefill makes the engine continue the last assistant message, after adding
// the texts to it.
func (c *chatRequest) prefill(thought, answer string) {
	last := &c.Messages[len(c.Messages)-1]
	last.ReasoningContent += thought
	last.Content.text += answer
	if c.kind.history.addsNewlineToThought && last.Content.text != "" {
		last.ReasoningContent = strings.TrimSuffix(last.ReasoningContent, "\n")
	}
	if c.kind.history.needsContinueFlag {
		c.ContinueFinal, c.AddGenerationPrompt = true, new(false)
	}
}

// sentConversation returns the conversation with each thought in the field that the engine reads.
func (c *chatRequest) sentConversation() conversation {
	sent := c.conversation
	if c.kind.history.readsReasoningField {
		sent.Messages = slices.Clone(c.Messages)
		for i := range sent.Messages {
			sent.Messages[i].Reasoning = sent.Messages[i].ReasoningContent
		}
	}
	return sent
}

func (c *chatRequest) encode() []byte {
	sent := *c
	sent.conversation = c.sentConversation()
	return withExtras(&sent, c.extras)
}

// withExtras encodes a request with the caller's own fields added.
func withExtras(request any, extras map[string]json.RawMessage) []byte {
	body := fastjson.Encode(request)
	if len(extras) == 0 {
		return body
	}
	body[len(body)-1] = ','
	return append(body, events.JSON(extras)[1:]...)
}
