package chatstream

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
)

// A chunk is one event of a chat or completions stream, or a whole unstreamed reply.
type chunk struct {
	Object  looseString     `json:"object"`
	Choices []choice        `json:"choices"`
	Usage   *usage          `json:"usage"`
	Error   json.RawMessage `json:"error"`
}

type choice struct {
	Index   looseInt      `json:"index"`
	Delta   *messageDelta `json:"delta"`
	Message *messageDelta `json:"message"`
	Text    looseString   `json:"text"`
	Finish  looseString   `json:"finish_reason"`
	// StopReason is vLLM's and MatchedStop is SGLang's. A number is a token id.
	StopReason  json.RawMessage `json:"stop_reason"`
	MatchedStop json.RawMessage `json:"matched_stop"`
	// TokenIDs is what vLLM sends when it is asked to.
	TokenIDs []int `json:"token_ids"`
	Logprobs struct {
		Content []logprob `json:"content"`
	} `json:"logprobs"`
}

// A messageDelta is a piece of the assistant's message, or in an unstreamed reply all of it.
type messageDelta struct {
	Content          content     `json:"content"`
	ReasoningContent looseString `json:"reasoning_content"`
	Reasoning        looseString `json:"reasoning"`
	Refusal          looseString `json:"refusal"`
	Calls            toolCalls   `json:"tool_calls"`
	LegacyCall       *function   `json:"function_call"`
}

// toolCalls is a list, or one call by itself.
type toolCalls []toolCall

func (calls *toolCalls) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	if err := json.Unmarshal(data, (*[]toolCall)(calls)); err != nil {
		// Not wrapped: decodeChunk ignores a json.UnmarshalTypeError, which would lose the call.
		return errors.New("tool_calls: " + err.Error())
	}
	return nil
}

type toolCall struct {
	Index    *looseInt   `json:"index"`
	ID       looseString `json:"id"`
	Function function    `json:"function"`
}

type function struct {
	Name      looseString `json:"name"`
	Arguments looseString `json:"arguments"`
}

type usage struct {
	Prompt        looseInt `json:"prompt_tokens"`
	Completion    looseInt `json:"completion_tokens"`
	Reasoning     looseInt `json:"reasoning_tokens"`
	PromptDetails struct {
		Cached looseInt `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
	CompletionDetails struct {
		Reasoning looseInt `json:"reasoning_tokens"`
	} `json:"completion_tokens_details"`
}

type logprob struct {
	Token   string    `json:"token"`
	Logprob *float64  `json:"logprob"`
	Bytes   []int     `json:"bytes"`
	Top     []logprob `json:"top_logprobs"`
}

// A looseString takes any other JSON value as its own text, as when an engine
// sends a call's arguments as an object.
type looseString string

func (s *looseString) UnmarshalJSON(data []byte) error {
	if text, isPlain := plainString(data); isPlain {
		*s = looseString(text)
		return nil
	}
	if !IsSet(data) {
		return nil
	}
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = looseString(bytes.ToValidUTF8(data, []byte("\uFFFD")))
	return nil
}

// A looseInt takes 3, 3.0 and "3". Anything else, or out of range, is zero.
type looseInt int

func (n *looseInt) UnmarshalJSON(data []byte) error {
	value, err := strconv.ParseFloat(string(bytes.Trim(data, `"`)), 64)
	if err == nil && value >= 0 && value < 1<<31 {
		*n = looseInt(value)
	}
	return nil
}

// content is a string, or a list of parts as Mistral's servers send.
type content struct{ text, thought looseString }

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return c.text.UnmarshalJSON(data)
	}
	var parts []struct {
		Text     looseString `json:"text"`
		Thinking content     `json:"thinking"`
	}
	if json.Unmarshal(data, &parts) != nil {
		return c.text.UnmarshalJSON(data)
	}
	for _, part := range parts {
		c.text += part.Text
		c.thought += part.Thinking.text
	}
	return nil
}

// IsSet reports whether a JSON field is present, and not null.
func IsSet(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }
