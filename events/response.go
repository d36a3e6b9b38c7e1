package events

import "cmp"

// A Response is the Responses API's resource. It has every field that either
// OpenAI's specification or Open Responses requires.
type Response struct {
	ID                string             `json:"id"`
	Object            string             `json:"object"`
	CreatedAt         int64              `json:"created_at"`
	CompletedAt       *int64             `json:"completed_at"`
	Status            Status             `json:"status"`
	IncompleteDetails *IncompleteDetails `json:"incomplete_details"`
	Error             *ResponseError     `json:"error"`
	Model             string             `json:"model"`
	Output            []Item             `json:"output"`
	Usage             *Usage             `json:"usage"`
	// StopSequence is respool's own field: the stop sequence that ended the
	// answer, where the engine tells which.
	StopSequence string `json:"stop_sequence,omitzero"`

	PreviousResponseID *string           `json:"previous_response_id"`
	Conversation       *Reference        `json:"conversation,omitzero"`
	Instructions       *string           `json:"instructions"`
	Tools              []Tool            `json:"tools"`
	ToolChoice         ToolChoice        `json:"tool_choice"`
	ParallelToolCalls  bool              `json:"parallel_tool_calls"`
	MaxToolCalls       *int              `json:"max_tool_calls"`
	Text               TextSettings      `json:"text"`
	Reasoning          ReasoningSettings `json:"reasoning"`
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

// The reasons for which a response is incomplete.
const (
	ReasonMaxOutputTokens = "max_output_tokens"
	ReasonContentFilter   = "content_filter"
	ReasonMaxToolCalls    = "max_tool_calls"
	ReasonSteered         = "steered"
	ReasonInterrupted     = "interrupted"
)

// A Reference names another resource.
type Reference struct {
	ID string `json:"id"`
}

// IncompleteDetails says why a response is incomplete.
type IncompleteDetails struct {
	Reason string `json:"reason"`
}

// A ResponseError says why a response failed.
type ResponseError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// TextSettings repeats the request's text field.
type TextSettings struct {
	Format    Format `json:"format"`
	Verbosity string `json:"verbosity,omitzero"`
}

// ReasoningSettings repeats the request's reasoning field.
type ReasoningSettings struct {
	Effort  *string `json:"effort"`
	Summary *string `json:"summary"`
}

// Usage counts tokens. InputTokens includes the cached ones.
type Usage struct {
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

// NewResponse returns the resource as it stands before any output. Sampling
// fields that were left to the engine show the API's defaults, because the
// specifications require a number.
func NewResponse(id string, createdAt int64, r *Request) Response {
	response := Response{
		ID: id, Object: "response", CreatedAt: createdAt, Status: InProgress, Model: r.Model, Output: []Item{},
		PreviousResponseID: orNull(r.PreviousResponseID),
		Instructions:       r.Instructions,
		Tools:              orEmpty(r.Tools),
		ToolChoice:         r.ToolChoice,
		ParallelToolCalls:  !r.SingleCall,
		MaxToolCalls:       r.MaxToolCalls,
		Text:               TextSettings{Format: r.Format, Verbosity: r.Verbosity},
		Reasoning:          ReasoningSettings{Effort: orNull(r.ReasoningEffort), Summary: orNull(r.ReasoningSummary)},
		Truncation:         "disabled",
		MaxOutputTokens:    r.MaxOutputTokens,
		Temperature:        *cmp.Or(r.Temperature, new(1.0)),
		TopP:               *cmp.Or(r.TopP, new(1.0)),
		PresencePenalty:    *cmp.Or(r.PresencePenalty, new(0.0)),
		FrequencyPenalty:   *cmp.Or(r.FrequencyPenalty, new(0.0)),
		TopLogprobs:        r.TopLogprobs,
		Store:              r.Store,
		Background:         r.Background,
		ServiceTier:        cmp.Or(r.ServiceTier, TierDefault),
		Metadata:           r.Metadata,
		SafetyIdentifier:   r.SafetyIdentifier,
		PromptCacheKey:     r.PromptCacheKey,
	}
	if r.Background {
		response.Status = Queued
	}
	if r.Conversation != "" {
		response.Conversation = &Reference{r.Conversation}
	}
	if r.Declared != nil {
		response.Tools = r.Declared
	}
	if r.Truncate {
		response.Truncation = "auto"
	}
	if r.Metadata == nil {
		response.Metadata = map[string]string{}
	}
	format := &response.Text.Format
	format.Type = cmp.Or(format.Type, FormatText)
	if format.Type == FormatJSONSchema {
		format.Description = cmp.Or(format.Description, new(""))
		format.Strict = cmp.Or(format.Strict, new(false))
	}
	return response
}

func orNull(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
