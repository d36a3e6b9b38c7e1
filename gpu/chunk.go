package gpu

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strconv"

	"respool/events"
)

// A chunk is one event of a chat or completions stream, or a whole unstreamed reply.
type chunk struct {
	Object  looseString     `json:"object"`
	Choices []choice        `json:"choices"`
	Usage   *usage          `json:"usage"`
	Error   json.RawMessage `json:"error"`
}

type choice struct {
	Index   looseInt    `json:"index"`
	Delta   *said       `json:"delta"`
	Message *said       `json:"message"`
	Text    looseString `json:"text"`
	Finish  looseString `json:"finish_reason"`
	// StopReason is vLLM's and MatchedStop is SGLang's. A number is a token id.
	StopReason  json.RawMessage `json:"stop_reason"`
	MatchedStop json.RawMessage `json:"matched_stop"`
	Logprobs    struct {
		Content []logprob `json:"content"`
	} `json:"logprobs"`
}

type said struct {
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
		return errors.New("tool_calls: " + err.Error()) // never passed over as a field of an odd type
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
	if data[0] == '"' || !isSet(data) {
		return json.Unmarshal(data, (*string)(s))
	}
	*s = looseString(bytes.ToValidUTF8(data, []byte("\uFFFD")))
	return nil
}

// A looseInt takes 3, 3.0 and "3". Anything else, or out of range, is zero.
type looseInt int

func (n *looseInt) UnmarshalJSON(data []byte) error {
	if value, err := strconv.ParseFloat(string(bytes.Trim(data, `"`)), 64); err == nil && value >= 0 && value < 1<<31 {
		*n = looseInt(value)
	}
	return nil
}

// content is a string, or a list of parts as Mistral's servers send.
type content struct{ text, thought looseString }

func (c *content) UnmarshalJSON(data []byte) error {
	var parts []struct {
		Text     looseString `json:"text"`
		Thinking content     `json:"thinking"`
	}
	if data[0] != '[' || json.Unmarshal(data, &parts) != nil {
		return c.text.UnmarshalJSON(data)
	}
	for _, part := range parts {
		c.text, c.thought = c.text+part.Text, c.thought+part.Thinking.text
	}
	return nil
}

func isSet(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }

// decodeChunk emits what a chunk says, in the order that the model said it. After
// deltas have begun, a whole message only repeats them.
func decodeChunk(data []byte, begun bool, emit func(events.Delta)) {
	var c chunk
	err := json.Unmarshal(data, &c)
	if _, broken := errors.AsType[*json.SyntaxError](err); broken {
		err = json.Unmarshal(finite(data), &c)
	}
	if err != nil {
		// A field of an odd type is passed over, unless text may be lost with it.
		odd, ok := errors.AsType[*json.UnmarshalTypeError](err)
		if !ok || odd.Field == "choices" || odd.Field == "choices.delta" {
			emit(errorDelta("The engine sent a chunk that cannot be read: " + clip(err.Error(), maxMessage)))
			return
		}
	}
	for i := range c.Choices {
		// Only one choice is ever asked for, and some engines number theirs by token.
		if c.Choices[i].Index == 0 || len(c.Choices) == 1 {
			if begun {
				c.Choices[i].Message = nil
			}
			c.Choices[i].emit(emit)
		}
	}
	if u := c.Usage; u != nil && u.Prompt+u.Completion > 0 {
		report := &events.Usage{InputTokens: int(u.Prompt), OutputTokens: int(u.Completion), TotalTokens: int(u.Prompt + u.Completion)}
		report.InputDetails.CachedTokens = int(u.PromptDetails.Cached)
		report.OutputDetails.ReasoningTokens = int(cmp.Or(u.CompletionDetails.Reasoning, u.Reasoning))
		emit(events.Delta{Kind: events.KindUsage, Usage: report})
	}
	if !slices.Contains([]string{"", "null", "false", `""`, "{}"}, string(c.Error)) || c.Object == "error" {
		emit(newStatusError(0, data).delta())
	}
}

func (c *choice) emit(emit func(events.Delta)) {
	s := cmp.Or(c.Delta, c.Message, &said{})
	text, logprobs := string(s.Content.text+c.Text), convertLogprobs(c.Logprobs.Content)
	calls := s.Calls
	if s.LegacyCall != nil && len(calls) == 0 {
		calls = []toolCall{{Function: *s.LegacyCall}}
	}
	// Some versions of vLLM send a thought under both names.
	if thought := cmp.Or(s.ReasoningContent, s.Reasoning, s.Content.thought); thought != "" {
		delta := events.Delta{Kind: events.KindReasoning, Text: string(thought)}
		if text == "" {
			delta.Logprobs, logprobs = logprobs, nil
		}
		emit(delta)
	}
	if text != "" || logprobs != nil && len(calls) == 0 {
		emit(events.Delta{Kind: events.KindText, Text: text, Logprobs: logprobs})
	}
	if s.Refusal != "" {
		emit(events.Delta{Kind: events.KindRefusal, Text: string(s.Refusal)})
	}
	for _, call := range calls {
		head := &events.CallHead{Index: (*int)(call.Index), ID: clip(string(call.ID), 256), Name: clip(string(call.Function.Name), 1024)}
		emit(events.Delta{Kind: events.KindCall, Call: head, Text: string(call.Function.Arguments)})
	}
	if c.Finish != "" {
		var stop string
		_ = json.Unmarshal(c.StopReason, &stop) // only a string is a stop sequence
		_ = json.Unmarshal(c.MatchedStop, &stop)
		emit(events.Delta{Kind: events.KindFinish, Text: clip(string(c.Finish), 256), Stop: clip(stop, 1024)})
	}
}

// unlikely is OpenAI's stand-in for minus infinity, which JSON cannot hold.
const unlikely = -9999.0

var nonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

// finite mends the numbers that Python writes and JSON lacks.
func finite(data []byte) []byte {
	return nonFinite.ReplaceAllFunc(data, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte("null")
	})
}

func convertLogprobs(list []logprob) []events.Logprob {
	var converted []events.Logprob
	for _, entry := range list {
		top := make([]events.TokenLogprob, len(entry.Top))
		for i, alternative := range entry.Top {
			top[i] = alternative.token()
		}
		converted = append(converted, events.Logprob{TokenLogprob: entry.token(), Top: top})
	}
	return converted
}

func (l logprob) token() events.TokenLogprob {
	token := events.TokenLogprob{Token: l.Token, Logprob: *cmp.Or(l.Logprob, new(unlikely)), Bytes: l.Bytes}
	if token.Bytes == nil {
		token.Bytes = make([]int, len(l.Token))
		for i := range token.Bytes {
			token.Bytes[i] = int(l.Token[i])
		}
	}
	return token
}
