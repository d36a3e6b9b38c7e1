package derender

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"respool/events"
	"respool/projector/rawformat"
)

// maxTokenIDs is as many deltas as a response may have.
const maxTokenIDs = 1_000_000

// endsOfTurn are the tokens with which models end their turn. An engine leaves that
// token out of the text that it streams, but includes it in the token ids.
var endsOfTurn = []string{
	"<|im_end|>", "<|endoftext|>", // Qwen, SmolLM, Kimi
	"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|eot|>", "<|eom|>", // Llama
	"</s>",                                                  // Mistral
	"<eos>", "<end_of_turn>", "<turn|>", "<|tool_response>", // Gemma
	"<|return|>", "<|call|>", // gpt-oss
	"<|end|>",                     // Phi
	"<｜end▁of▁sentence｜>",         // DeepSeek
	"<|user|>", "<|observation|>", // GLM
	"[e~[", // MiniMax
}

// idsWithoutText returns the capture's token ids if they are all that it has of the model's output, and otherwise nil.
func (c *capture) idsWithoutText() (ids []int) {
	for _, delta := range c.deltas {
		if delta.Kind.IsModelOutput() && (delta.Text != "" || delta.Call != nil) {
			return nil
		}
		ids = append(ids, delta.TokenIDs...)
	}
	return ids
}

func (d Derendering) decode(r *events.Request, ids []int) (events.Decoded, error) {
	var problem *events.Problem
	switch {
	case d.Decode == nil:
		problem = events.Invalid("capture", "The capture has token ids and no text. Name an engine to decode them, with --engine.")
	case len(ids) > maxTokenIDs:
		problem = events.Invalid("token_ids", fmt.Sprintf("A capture may have at most %d token ids.", maxTokenIDs))
	case slices.Min(ids) < 0 || slices.Max(ids) > math.MaxInt32:
		problem = events.Invalid("token_ids", fmt.Sprintf("A token id must be between 0 and %d.", math.MaxInt32))
	case r.Logprobs:
		problem = events.Unsupported("top_logprobs", "Logprobs cannot be derendered from token ids.")
	}
	if problem != nil {
		return events.Decoded{}, problem
	}
	decoded, err := d.Decode(r.Model, ids)
	if err == nil && decoded.Problem != nil {
		err = decoded.Problem
	}
	return decoded, err
}

// controlToken matches the way in which most vocabularies spell a control token.
var controlToken = regexp.MustCompile(`<\|[\w.-]{1,40}\|>`)

// dropControlTokens removes the control tokens that are no markers of the raw format, as an engine does when it streams text.
func (d Derendering) dropControlTokens(r *events.Request, ids []int, text, format string) (string, error) {
	markers := strings.Join(rawformat.Markers(format), " ")
	isStray := func(token string) bool { return !strings.Contains(markers, token) }
	if !slices.ContainsFunc(controlToken.FindAllString(text, -1), isStray) {
		return text, nil
	}
	// A model may also spell such a name with ordinary tokens. With the ids in another order, only a single token still reads the same.
	reordered, err := d.decode(r, slices.Compact(slices.Sorted(slices.Values(ids))))
	if err != nil {
		return "", err
	}
	single := map[string]bool{}
	for _, token := range controlToken.FindAllString(reordered.Text, -1) {
		single[token] = isStray(token)
	}
	return controlToken.ReplaceAllStringFunc(text, func(token string) string {
		if single[token] {
			return ""
		}
		return token
	}), nil
}

// replaceIDs turns a capture of token ids into the deltas that an engine would have streamed with their text.
func (c *capture) replaceIDs(ids []int, text string, endedTurn bool, promptTokens int) {
	usage := &events.Usage{InputTokens: promptTokens, OutputTokens: len(ids), TotalTokens: promptTokens + len(ids)}
	// ending is what the engine said of how the generation ended.
	var ending []events.Delta
	for _, delta := range c.deltas {
		switch {
		case delta.Kind == events.KindUsage:
			usage = delta.Usage
		case !delta.Kind.IsModelOutput():
			ending = append(ending, delta)
		}
	}
	if !endedTurn {
		// The ids may stop inside a character. The engine decodes its first bytes as U+FFFD, and would not have streamed them.
		text = strings.TrimRight(text, string(utf8.RuneError))
	}
	if endedTurn && ending == nil {
		ending = []events.Delta{{Kind: events.KindFinish, Text: "stop"}}
	}
	output := events.Delta{Kind: events.KindText, Text: text, TokenIDs: ids}
	c.deltas = slices.Concat([]events.Delta{output}, ending, []events.Delta{{Kind: events.KindUsage, Usage: usage}})
}

func cutEndOfTurn(text string) (string, bool) {
	for _, token := range endsOfTurn {
		if before, found := strings.CutSuffix(text, token); found {
			return before, true
		}
	}
	return text, false
}
