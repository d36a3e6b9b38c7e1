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
