package eventjson

import (
	"encoding/json"

	"respool/events"
)

type responseJSON struct {
	ID                string          `json:"id"`
	Object            string          `json:"object"`
	CreatedAt         int64           `json:"created_at"`
	CompletedAt       *int64          `json:"completed_at"`
	Status            events.Status   `json:"status"`
	IncompleteDetails *incompleteJSON `json:"incomplete_details"`
	Error             *errorJSON      `json:"error"`
	Model             string          `json:"model"`
	Output            []itemJSON      `json:"output"`
	Usage             *usageJSON      `json:"usage"`
	StopSequence      string          `json:"stop_sequence,omitzero"`

	PreviousResponseID *string           `json:"previous_response_id"`
	Conversation       *referenceJSON    `json:"conversation,omitzero"`
	Instructions       *string           `json:"instructions"`
	Tools              []toolJSON        `json:"tools"`
	ToolChoice         json.RawMessage   `json:"tool_choice"`
	ParallelToolCalls  bool              `json:"parallel_tool_calls"`
	MaxToolCalls       *int              `json:"max_tool_calls"`
	Text               textJSON          `json:"text"`
	Reasoning          reasoningJSON     `json:"reasoning"`
	Truncation         string            `json:"truncation"`
	MaxOutputTokens    *int              `json:"max_output_tokens"`
	Temperature        float64           `json:"temperature"`
	TopP               float64           `json:"top_p"`
	PresencePenalty    float64           `json:"presence_penalty"`
	FrequencyPenalty   float64           `json:"frequency_penalty"`
	TopLogprobs        int               `json:"top_logprobs"`
	Store              bool              `json:"store"`
	Background         bool              `json:"background"`
	ServiceTier        string            `json:"service_tier"`
	Metadata           map[string]string `json:"metadata"`
	SafetyIdentifier   *string           `json:"safety_identifier"`
	PromptCacheKey     *string           `json:"prompt_cache_key"`
}

type incompleteJSON struct {
	Reason string `json:"reason"`
}

type errorJSON struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

type referenceJSON struct {
	ID string `json:"id"`
}

type reasoningJSON struct {
	Effort  *string `json:"effort"`
	Summary *string `json:"summary"`
}

func (l Layout) response(r *events.Response) *responseJSON {
	out := &responseJSON{
		ID:                 r.ID,
		Object:             r.Object,
		CreatedAt:          r.CreatedAt,
		CompletedAt:        r.CompletedAt,
		Status:             r.Status,
		Model:              r.Model,
		Output:             convert(r.Output, l.item),
		StopSequence:       r.StopSequence,
		PreviousResponseID: r.PreviousResponseID,
		Instructions:       l.optionalStandIn(r.Instructions),
		Tools:              convert(r.Tools, l.tool),
		ToolChoice:         l.toolChoice(r.ToolChoice),
		ParallelToolCalls:  r.ParallelToolCalls,
		MaxToolCalls:       r.MaxToolCalls,
		Text:               l.text(r.Text),
		Reasoning:          reasoningJSON{Effort: r.Reasoning.Effort, Summary: r.Reasoning.Summary},
		Truncation:         r.Truncation,
		MaxOutputTokens:    r.MaxOutputTokens,
		Temperature:        r.Temperature,
		TopP:               r.TopP,
		PresencePenalty:    r.PresencePenalty,
		FrequencyPenalty:   r.FrequencyPenalty,
		TopLogprobs:        r.TopLogprobs,
		Store:              r.Store,
		Background:         r.Background,
		ServiceTier:        r.ServiceTier,
		Metadata:           r.Metadata,
		SafetyIdentifier:   r.SafetyIdentifier,
		PromptCacheKey:     r.PromptCacheKey,
	}
	if r.IncompleteDetails != nil {
		out.IncompleteDetails = &incompleteJSON{Reason: r.IncompleteDetails.Reason}
	}
	if r.Error != nil {
		out.Error = &errorJSON{Code: r.Error.Code, Message: r.Error.Message}
	}
	if r.Usage != nil {
		out.Usage = l.usage(r.Usage)
	}
	if r.Conversation != nil {
		out.Conversation = &referenceJSON{ID: r.Conversation.ID}
	}
	return out
}

type usageJSON struct {
	InputTokens  int `json:"input_tokens"`
	InputDetails struct {
		CachedTokens     int `json:"cached_tokens"`
		CacheWriteTokens int `json:"cache_write_tokens"`
	} `json:"input_tokens_details"`
	OutputTokens  int `json:"output_tokens"`
	OutputDetails struct {
		ReasoningTokens int `json:"reasoning_tokens"`
	} `json:"output_tokens_details"`
	TotalTokens int `json:"total_tokens"`
}

func (Layout) usage(usage *events.Usage) *usageJSON {
	out := &usageJSON{InputTokens: usage.InputTokens, OutputTokens: usage.OutputTokens, TotalTokens: usage.TotalTokens}
	out.InputDetails.CachedTokens = usage.InputDetails.CachedTokens
	out.InputDetails.CacheWriteTokens = usage.InputDetails.CacheWriteTokens
	out.OutputDetails.ReasoningTokens = usage.OutputDetails.ReasoningTokens
	return out
}

type textJSON struct {
	Format    formatJSON `json:"format"`
	Verbosity string     `json:"verbosity,omitzero"`
}

type formatJSON struct {
	Type        string          `json:"type"`
	Name        string          `json:"name,omitzero"`
	Description *string         `json:"description,omitzero"`
	Schema      json.RawMessage `json:"schema,omitzero"`
	Strict      *bool           `json:"strict,omitzero"`
}

func (Layout) text(text events.TextSettings) textJSON {
	f := text.Format
	return textJSON{
		Format:    formatJSON{Type: f.Type, Name: f.Name, Description: f.Description, Schema: f.Schema, Strict: f.Strict},
		Verbosity: text.Verbosity,
	}
}
