package chatstream

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"respool/events"
)

// The most bytes that are kept of an engine's short fields.
const (
	maxCallID       = 256
	maxCallName     = 1024
	maxFinishReason = 256
	maxStopSequence = 1024
)

// minLogprob is OpenAI's stand-in for minus infinity, which JSON cannot express.
const minLogprob = -9999.0

// decodeChunk emits a chunk's deltas, in the order in which the model produced them.
// If sawOutput is set, a whole message is ignored, since it only repeats earlier deltas.
func decodeChunk(data []byte, sawOutput bool, emit func(events.Delta)) {
	var c chunk
	if err := c.parse(data); err != nil {
		emit(ErrorDelta("The engine sent a chunk that cannot be read: " + Clip(err.Error(), MaxMessage)))
		return
	}
	for i := range c.Choices {
		choice := &c.Choices[i]
		// Only one choice is ever asked for. Some engines put a token counter in its index.
		if choice.Index != 0 && len(c.Choices) > 1 {
			continue
		}
		if sawOutput {
			choice.Message = nil
		}
		choice.emitWithTokenIDs(emit)
	}
	if c.Usage != nil && c.Usage.Prompt+c.Usage.Completion > 0 {
		emit(events.Delta{Kind: events.KindUsage, Usage: c.Usage.convert()})
	}
	if c.isError() {
		emit(ParseError(0, data).Delta())
	}
}

// parse ignores a field of an unexpected type, unless that could lose text.
func (c *chunk) parse(data []byte) error {
	err := json.Unmarshal(data, c)
	if _, malformed := errors.AsType[*json.SyntaxError](err); malformed {
		err = json.Unmarshal(nullNonFinite(data), c)
	}
	mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if ok && mistyped.Field != "choices" && mistyped.Field != "choices.delta" {
		return nil
	}
	return err
}

// isError does not count an empty error field, which some engines send in every chunk.
func (c *chunk) isError() bool {
	switch string(c.Error) {
	case "", "null", "false", `""`, "{}":
		return c.Object == "error"
	default:
		return true
	}
}

// emitWithTokenIDs puts the choice's token ids on its first delta of output. If it has no output, they get an empty text.
func (c *choice) emitWithTokenIDs(emit func(events.Delta)) {
	if len(c.TokenIDs) == 0 {
		c.emitDeltas(emit)
		return
	}
	var deltas []events.Delta
	c.emitDeltas(func(d events.Delta) { deltas = append(deltas, d) })
	if len(deltas) == 0 || !deltas[0].Kind.IsModelOutput() {
		deltas = slices.Insert(deltas, 0, events.Delta{Kind: events.KindText})
	}
	deltas[0].TokenIDs = c.TokenIDs
	for _, d := range deltas {
		emit(d)
	}
}

func (c *choice) emitDeltas(emit func(events.Delta)) {
	message := cmp.Or(c.Delta, c.Message, &messageDelta{})
	text := string(message.Content.text + c.Text)
	logprobs := convertLogprobs(c.Logprobs.Content)
	calls := message.Calls
	if message.LegacyCall != nil && len(calls) == 0 {
		calls = []toolCall{{Function: *message.LegacyCall}}
	}

	// Some versions of vLLM send a thought under both names.
	thought := cmp.Or(message.ReasoningContent, message.Reasoning, message.Content.thought)
	if thought != "" {
		delta := events.Delta{Kind: events.KindReasoning, Text: string(thought)}
		if text == "" {
			// With no text, the logprobs belong to the thought.
			delta.Logprobs = logprobs
			logprobs = nil
		}
		emit(delta)
	}
	if text != "" || (logprobs != nil && len(calls) == 0) {
		emit(events.Delta{Kind: events.KindText, Text: text, Logprobs: logprobs})
	}
	if message.Refusal != "" {
		emit(events.Delta{Kind: events.KindRefusal, Text: string(message.Refusal)})
	}
	for _, call := range calls {
		emit(call.delta())
	}
	if c.Finish != "" {
		emit(c.finishDelta())
	}
}

func (c *choice) finishDelta() events.Delta {
	// Only a string is a stop sequence. Anything else fails to decode, and leaves stop as it is.
	var stop string
	_ = json.Unmarshal(c.StopReason, &stop)
	_ = json.Unmarshal(c.MatchedStop, &stop)
	return events.Delta{Kind: events.KindFinish, Text: Clip(string(c.Finish), maxFinishReason), Stop: Clip(stop, maxStopSequence)}
}

func (c toolCall) delta() events.Delta {
	head := &events.CallHead{
		Index: (*int)(c.Index),
		ID:    Clip(string(c.ID), maxCallID),
		Name:  Clip(string(c.Function.Name), maxCallName),
	}
	return events.Delta{Kind: events.KindCall, Call: head, Text: string(c.Function.Arguments)}
}

func (u *usage) convert() *events.Usage {
	converted := &events.Usage{InputTokens: int(u.Prompt), OutputTokens: int(u.Completion), TotalTokens: int(u.Prompt + u.Completion)}
	converted.InputDetails.CachedTokens = int(u.PromptDetails.Cached)
	converted.OutputDetails.ReasoningTokens = int(cmp.Or(u.CompletionDetails.Reasoning, u.Reasoning))
	return converted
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
	token := events.TokenLogprob{Token: l.Token, Logprob: *cmp.Or(l.Logprob, new(minLogprob)), Bytes: l.Bytes}
	if token.Bytes == nil {
		token.Bytes = make([]int, len(l.Token))
		for i := range token.Bytes {
			token.Bytes[i] = int(l.Token[i])
		}
	}
	return token
}
