package chatstream

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestWhoseFaultAnErrorIs(t *testing.T) {
	// An error without a code may pass.
	const transient = ""
	for _, c := range []struct {
		status        int
		message, code string
	}{
		{0, "The prompt has 9000 tokens, and the model is loaded with context length of only 4096 tokens.", events.CodeContextLength},
		{500, "the input length exceeds the context length", events.CodeContextLength},
		{500, "Prompt too long: 9000 tokens", events.CodeContextLength},
		{503, "Input is longer than max_seq_len", events.CodeContextLength},
		{500, "Context size has been exceeded.", transient},
		{500, "failed to allocate a context window of the maximum size", transient},
		{500, "could not read the context length", transient},
		{429, "too many tokens a minute", transient},
		{500, "While executing CallExpression\n...max context length...\nError: Jinja Exception: no", events.CodeInvalidPrompt},
		{0, "jinja2.exceptions.TemplateError: the user must start", events.CodeInvalidPrompt},
		{404, "Conversation roles must alternate user/assistant/user/assistant/...", events.CodeInvalidPrompt},
		{500, "While executing FilterExpression\nError: Unknown filter 'x'", transient},
	} {
		require.Equal(t, c.code, ParseError(c.status, events.JSON(c.message)).Delta().Problem.Code, c.message)
	}
}

func TestRealEnginesErrors(t *testing.T) {
	for name, code := range map[string]string{
		"llama-overflow": events.CodeContextLength, "vllm-overflow": events.CodeContextLength,
		"sglang-overflow": events.CodeContextLength, "vllm-error": events.CodeInvalidPrompt,
	} {
		body, err := os.ReadFile("../../testdata/engines/" + name + ".400.json")
		require.NoError(t, err)
		require.Equal(t, code, ParseError(400, body).Delta().Problem.Code, name)
	}
}

func TestAnOverflowAfterOutputIsNoRefusal(t *testing.T) {
	const (
		text     = `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n"
		overflow = `data: {"error":{"message":"The prompt is too long."}}` + "\n\n"
	)
	for body, want := range map[string]events.DeltaKind{overflow: events.KindRefused, text + overflow: events.KindError} {
		var last events.Delta
		Read(strings.NewReader(body), func(d events.Delta) { last = d })
		require.Equal(t, want, last.Kind)
	}
}
