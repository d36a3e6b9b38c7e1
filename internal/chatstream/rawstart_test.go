package chatstream

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestWhetherThePromptOpenedTheThought(t *testing.T) {
	for prompt, want := range map[string]bool{
		`{}`: true,
		`{"request":{"reasoning_effort":"none","effort_implied":true}}`:                  true,
		`{"request":{"reasoning_effort":"none"}}`:                                        false,
		`{"request":{"extras":{"chat_template_kwargs":{"enable_thinking":false}}}}`:      false,
		`{"continue":true,"items":[{"type":"message","role":"assistant"}]}`:              false,
		`{"continue":true,"items":[{"type":"reasoning"}],"request":{"extras":{"x":{}}}}`: true,

		`{"request":{"reasoning_effort":"high","extras":{"chat_template_kwargs":{"thinking":false}}}}`:       false,
		`{"request":{"reasoning_effort":"none","extras":{"chat_template_kwargs":{"enable_thinking":null}}}}`: true,
	} {
		var p events.Prompt
		require.NoError(t, json.Unmarshal([]byte(prompt), &p))
		require.Equal(t, want, GuessRaw("deepseek-r1", &p).InThought, prompt)
	}
	afterResult := events.Prompt{Items: []events.Item{{Type: events.FunctionCallOutput}}}
	require.False(t, GuessRaw("gemma4", &afterResult).InThought)
	afterResult.Request.ReasoningEffort = "low"
	require.True(t, GuessRaw("gemma4", &afterResult).InThought)
}

func TestTheStartOfEachFormat(t *testing.T) {
	const (
		unset       = `{}`
		on          = `{"request":{"reasoning_effort":"medium"}}`
		onByKwargs  = `{"request":{"extras":{"chat_template_kwargs":{"enable_thinking":true}}}}`
		off         = `{"request":{"reasoning_effort":"none"}}`
		afterResult = `{"request":{"reasoning_effort":"medium"},"items":[{"type":"function_call_output"}]}`
		continued   = `{"request":{"reasoning_effort":"medium"},"continue":true,"items":[{"type":"message","role":"assistant"}]}`
	)
	for _, c := range []struct {
		format, prompt    string
		inThought, unsure bool
	}{
		{"qwen3", unset, false, false},
		{"qwen3", on, false, true},
		{"qwen3", off, false, false},
		{"qwen3", continued, false, false},
		{"qwen3-coder", onByKwargs, false, true},
		{"hermes", on, false, false},
		{"harmony", on, false, false},
		{"deepseek-r1", on, true, false},
		{"gemma4", afterResult, true, true},
		{"glm", unset, true, false},
		{"glm", off, false, false},
		{"kimi-k2", unset, false, true},
		{"kimi-k2", off, false, false},
		{"deepseek-v3", unset, false, false},
		{"deepseek-v3", on, true, false},
		{"deepseek-v3", afterResult, false, true},
		{"minimax", off, true, false},
		{"minimax-m3", unset, false, true},
	} {
		var p events.Prompt
		require.NoError(t, json.Unmarshal([]byte(c.prompt), &p))
		want := events.Raw{Format: c.format, InThought: c.inThought, Unsure: c.unsure, Continued: p.Continue}
		require.Equal(t, want, GuessRaw(c.format, &p), c.prompt)
	}
	wantsJSON := events.Prompt{Request: events.Request{Format: events.Format{Type: events.FormatJSONObject}}}
	require.Equal(t, events.Raw{Format: "minimax"}, GuessRaw("minimax", &wantsJSON))
}
