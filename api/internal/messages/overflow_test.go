package messages

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestOnlyAPromptThatDoesNotFitIsTooLong(t *testing.T) {
	const (
		vLLM   = "This model's maximum context length is 8192 tokens. However, you requested 32000 output tokens and your prompt contains "
		sgLang = "Requested token count exceeds the model's maximum context length of 2048 tokens. You requested a total of 32040 tokens: "
		budget = "max_tokens is too large: "
		prompt = "prompt is too long: "
	)
	for _, c := range []struct{ refusal, blame string }{
		{vLLM + "40 input tokens.", budget},
		{vLLM + "9000 input tokens.", prompt},
		{vLLM + "at least 40 input tokens.", prompt},
		{sgLang + "40 tokens from the input messages and 32000 tokens for the completion.", budget},
		{"request (9000 tokens) exceeds the available context size (8192 tokens)", prompt},
	} {
		wrapped := events.JSON(envelope(&events.Problem{Status: 400, Code: events.CodeContextLength, Message: c.refusal}))
		require.Contains(t, string(wrapped), `"message":"`+c.blame+c.refusal)
	}
}
