package integration

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
)

const (
	tideTool   = `"tools":[{"type":"function","name":"get_tide","parameters":{"type":"object","properties":{"port":{"type":"string"}}}}]`
	portFormat = `"text":{"format":{"type":"json_schema","name":"port","strict":true,"schema":` +
		`{"type":"object","properties":{"port":{"enum":["Brest"]}},"required":["port"],"additionalProperties":false}}}`
)

// The wired model thinks, says "Checking now." and calls get_tide, unless a grammar stops it.
func TestToolsBesideAFormatOnLlamaServer(t *testing.T) {
	t.Parallel()
	server := rig.NewFleet(t).Start("serve", "--model", rig.Fixture(t, "engines/scripted.gguf"), oneThread)

	call := server.Create(rig.Ask("Tide?", `"temperature":0`, tideTool, portFormat))
	require.Equal(t, events.Completed, call.Status)
	require.Equal(t, []string{"reasoningcompletedNeeddata.", `function_callcompletedget_tide{"port":"Brest"}`}, loosely(call.Output))

	// With the token that opens a call banned, the model can only answer.
	noCall := `"logit_bias":[["<tool_call>",false]],"max_output_tokens":60`
	answer := server.Create(rig.Ask("Tide?", `"temperature":0`, tideTool, portFormat, noCall))
	require.Equal(t, events.Completed, answer.Status)
	require.Equal(t, []string{"reasoningcompletedNeeddata.", `messagecompleted{"port":"Brest"}`}, loosely(answer.Output))
}
