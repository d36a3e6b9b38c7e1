package api

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
)

// vocabulary has the bytes of 🌊 in three tokens.
var vocabulary = []string{"<|im_end|>", "High ", "\xf0\x9f", "\x8c", "\x8a", "<think>", "</think>", " tide", "<|pad|>", "|>", "<|", "x"}

// decodeTokens does as engines do: it joins the tokens' bytes, and replaces any that are no whole character.
func decodeTokens(_ string, ids []int) (events.Decoded, error) {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(vocabulary[id])
	}
	return events.Decoded{Text: strings.ToValidUTF8(text.String(), "\ufffd"), Format: "qwen3"}, nil
}

func ofTokens(fields, capture string) Derendering {
	return Derendering{
		Request: []byte(`{"model":"m","input":"hi"` + fields + `}`), Capture: strings.NewReader(capture),
		As: "responses", Decode: decodeTokens, PromptTokens: 9,
	}
}

func TestDerenderingTokenIDs(t *testing.T) {
	generated := func(ids, finish string) string {
		return fmt.Sprintf(`{"choices":[{"index":0,"token_ids":%s,"finish_reason":%s}]}`, ids, finish)
	}
	chunk := func(ids, finish string) string { return "data: " + generated(ids, finish) + "\n\n" }
	for name, c := range map[string]struct {
		fields, capture string
		status          events.Status
		items           []string
		tokens          int
	}{
		"a list": {
			"", "\ufeff\n[5, 1, 6, 2, 3, 4, 0]", events.Completed, []string{"reasoning completed High", "message completed 🌊"}, 7,
		},
		"a list that fills the budget": {`,"max_output_tokens":2`, "[1,7]", events.Incomplete, []string{"message incomplete High  tide"}, 2},
		"a document":                   {"", generated("[2,3,4,7,0]", `"stop"`), events.Completed, []string{"message completed 🌊 tide"}, 5},
		"a cut inside a character": {
			"", generated("[1,7,2,3]", `"length"`), events.Incomplete, []string{"message incomplete High  tide"}, 4,
		},
		"a character in three chunks": {
			"", chunk("[1,2]", "null") + chunk("[3]", "null") + chunk("[4,0]", `"stop"`) + "data: [DONE]\n\n",
			events.Completed, []string{"message completed High 🌊"}, 5,
		},
		"a control token":          {"", "[1,8,10,11,9,0]", events.Completed, []string{"message completed High <|x|>"}, 6},
		"a stream that breaks off": {"", chunk("[1,7]", "null"), events.Failed, []string{"message incomplete High  tide"}, 2},
	} {
		reply, err := ofTokens(c.fields, c.capture).Run()
		require.NoError(t, err, name)
		var response events.Response
		require.NoError(t, json.Unmarshal(reply.Body, &response))
		require.Equal(t, c.status, response.Status, name)
		items := testkit.Outline(response.Output)
		for i := range items {
			items[i] = strings.TrimSpace(items[i])
		}
		require.Equal(t, c.items, items, name)
		require.Equal(t, [2]int{9, c.tokens}, [2]int{response.Usage.InputTokens, response.Usage.OutputTokens}, name)
	}
}

func TestTokenIDsThatCannotBeDecodedAreRefused(t *testing.T) {
	noEngine := ofTokens("", "[1]")
	noEngine.Decode = nil
	for complaint, d := range map[string]Derendering{
		"Name an engine":    noEngine,
		"must be between 0": ofTokens("", "[1,-1]"),
		"holds no chunk":    ofTokens("", `[1,"a"]`),
		"Logprobs cannot":   ofTokens(`,"top_logprobs":1`, "[1]"),
		"at most 1000000":   ofTokens("", "["+strings.Repeat("1,", 1_000_000)+"1]"),
	} {
		_, err := d.Run()
		require.ErrorContains(t, err, complaint)
	}
}

func TestACaptureWithTextNeedsNoDecoding(t *testing.T) {
	d := ofTokens("", `data: {"choices":[{"token_ids":[1],"delta":{"content":"Low"},"finish_reason":"stop"}]}`+"\n\n")
	d.Decode = nil
	reply, err := d.Run()
	require.NoError(t, err)
	require.Contains(t, string(reply.Body), `"text":"Low"`)
}
