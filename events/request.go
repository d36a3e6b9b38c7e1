package events

import (
	"encoding/json"
	"slices"
)

// A Request holds a call's settings, whichever dialect it came in. Its input
// travels beside it, because the fold has no use for it.
type Request struct {
	Model              string  `json:"model"`
	Instructions       *string `json:"instructions,omitzero"`
	PreviousResponseID string  `json:"previous_response_id,omitzero"`
	Background         bool    `json:"background,omitzero"`
	Store              bool    `json:"store,omitzero"`

	Tools      []Tool     `json:"tools,omitzero"`
	ToolChoice ToolChoice `json:"tool_choice,omitzero"`
	// SingleCall is parallel_tool_calls:false.
	SingleCall   bool `json:"single_call,omitzero"`
	MaxToolCalls *int `json:"max_tool_calls,omitzero"`

	Format           Format `json:"format,omitzero"`
	Verbosity        string `json:"verbosity,omitzero"`
	ReasoningEffort  string `json:"reasoning_effort,omitzero"`
	ReasoningSummary string `json:"reasoning_summary,omitzero"`
	// EffortImplied says that the effort is the dialect's default, not the caller's word.
	EffortImplied bool `json:"effort_implied,omitzero"`

	MaxOutputTokens  *int     `json:"max_output_tokens,omitzero"`
	Temperature      *float64 `json:"temperature,omitzero"`
	TopP             *float64 `json:"top_p,omitzero"`
	PresencePenalty  *float64 `json:"presence_penalty,omitzero"`
	FrequencyPenalty *float64 `json:"frequency_penalty,omitzero"`
	Stop             []string `json:"stop,omitzero"`
	Logprobs         bool     `json:"logprobs,omitzero"`
	TopLogprobs      int      `json:"top_logprobs,omitzero"`
	// Extras are the caller's engine-specific fields, such as top_k.
	Extras map[string]json.RawMessage `json:"extras,omitzero"`

	Metadata         map[string]string `json:"metadata,omitzero"`
	SafetyIdentifier *string           `json:"safety_identifier,omitzero"`
	PromptCacheKey   *string           `json:"prompt_cache_key,omitzero"`

	// Trace is the W3C traceparent under which the response was accepted.
	Trace string `json:"trace,omitzero"`
}

// NoReasoning is the ReasoningEffort that switches thinking off.
const NoReasoning = "none"

// CallableTools is the tools that the tool choice leaves to the model.
func (r *Request) CallableTools() []Tool {
	choice := r.ToolChoice
	return slices.DeleteFunc(slices.Clone(r.Tools), func(tool Tool) bool {
		return choice.Mode == ChooseNone ||
			choice.Name != "" && tool.Name != choice.Name ||
			choice.Allowed != nil && !slices.Contains(choice.Allowed, tool.Name)
	})
}

// Constrained reports whether a grammar steers the output. A grammar starts
// from its root, so such output cannot be continued.
func (r *Request) Constrained() bool {
	for _, name := range []string{"grammar", "guided_json", "guided_regex", "guided_choice", "guided_grammar", "structured_outputs", "regex", "ebnf"} {
		if r.Extras[name] != nil {
			return true
		}
	}
	return r.Format.IsJSON() || r.ToolChoice.Mode == ChooseRequired
}

// A Tool is a function that the model may call.
type Tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description *string         `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	Strict      *bool           `json:"strict"`
}

// The modes of a ToolChoice.
const (
	ChooseAuto     = "auto"
	ChooseNone     = "none"
	ChooseRequired = "required"
)

// A ToolChoice says whether the model must call a tool, and which it may. The
// zero value leaves both to the model.
type ToolChoice struct {
	Mode string
	// Name forces one function; Mode is then ChooseRequired.
	Name string
	// Allowed, unless nil, narrows the choice to these functions.
	Allowed []string
}

type toolChoiceJSON struct {
	Type  string           `json:"type"`
	Name  string           `json:"name,omitzero"`
	Mode  string           `json:"mode,omitzero"`
	Tools []toolChoiceJSON `json:"tools,omitzero"`
}

// MarshalJSON writes the Responses API's form.
func (c ToolChoice) MarshalJSON() ([]byte, error) {
	if c.Mode == "" {
		c.Mode = ChooseAuto
	}
	switch {
	case c.Name != "":
		return JSON(toolChoiceJSON{Type: "function", Name: c.Name}), nil
	case c.Allowed != nil && c.Mode != ChooseNone:
		out := toolChoiceJSON{Type: "allowed_tools", Mode: c.Mode, Tools: []toolChoiceJSON{}}
		for _, name := range c.Allowed {
			out.Tools = append(out.Tools, toolChoiceJSON{Type: "function", Name: name})
		}
		return JSON(out), nil
	}
	return JSON(c.Mode), nil
}

// UnmarshalJSON reverses MarshalJSON.
func (c *ToolChoice) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, &c.Mode)
	}
	var in toolChoiceJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	*c = ToolChoice{Mode: ChooseRequired, Name: in.Name}
	if in.Type == "allowed_tools" {
		c.Mode, c.Allowed = in.Mode, []string{}
		for _, tool := range in.Tools {
			c.Allowed = append(c.Allowed, tool.Name)
		}
	}
	return nil
}

// The types of a Format.
const (
	FormatText       = "text"
	FormatJSONObject = "json_object"
	FormatJSONSchema = "json_schema"
)

// A Format is the shape that the answer must have. The zero value is free text.
type Format struct {
	Type        string          `json:"type"`
	Name        string          `json:"name,omitzero"`
	Description *string         `json:"description,omitzero"`
	Schema      json.RawMessage `json:"schema,omitzero"`
	Strict      *bool           `json:"strict,omitzero"`
}

// IsJSON reports whether the answer must be JSON.
func (f Format) IsJSON() bool { return f.Type == FormatJSONObject || f.Type == FormatJSONSchema }
