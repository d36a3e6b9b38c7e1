package messages

import "encoding/json"

// streamEvent is any event of the stream.
type streamEvent struct {
	Type    string      `json:"type"`
	Message *reply      `json:"message,omitzero"`
	Index   *int        `json:"index,omitzero"`
	Block   *block      `json:"content_block,omitzero"`
	Delta   *eventDelta `json:"delta,omitzero"`
	Usage   *usage      `json:"usage,omitzero"`
}

type reply struct {
	ID      string  `json:"id"`
	Type    string  `json:"type"`
	Role    string  `json:"role"`
	Model   string  `json:"model"`
	Content []block `json:"content"`
	ending
	Usage usage `json:"usage"`
}

type ending struct {
	StopReason   *string `json:"stop_reason"`
	StopSequence *string `json:"stop_sequence"`
}

type block struct {
	Type      string          `json:"type"`
	Text      *string         `json:"text,omitzero"`
	Thinking  *string         `json:"thinking,omitzero"`
	Signature *string         `json:"signature,omitzero"`
	ID        string          `json:"id,omitzero"`
	Name      string          `json:"name,omitzero"`
	Input     json.RawMessage `json:"input,omitzero"`
	// The other fields are for the call of an MCP server, and for its result.
	Server    string  `json:"server_name,omitzero"`
	ToolUseID string  `json:"tool_use_id,omitzero"`
	IsError   *bool   `json:"is_error,omitzero"`
	Content   []block `json:"content,omitzero"`
}

// eventDelta adds to a block, or says how the message ended.
type eventDelta struct {
	Type        string `json:"type,omitzero"`
	Text        string `json:"text,omitzero"`
	Thinking    string `json:"thinking,omitzero"`
	PartialJSON string `json:"partial_json,omitzero"`
	*ending
}

// usage differs from OpenAI's: InputTokens leaves the cached ones out.
type usage struct {
	InputTokens   int `json:"input_tokens"`
	CacheCreation int `json:"cache_creation_input_tokens"`
	CacheRead     int `json:"cache_read_input_tokens"`
	OutputTokens  int `json:"output_tokens"`
	// Tier is in message_start, and not in message_delta.
	Tier string `json:"service_tier,omitzero"`
}
