package integration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestEnginesThatNeverFinish(t *testing.T) {
	t.Parallel()
	hungUp := make(chan struct{}, 16)
	server, _, _ := serve(t, func(call *testkit.Call) {
		for {
			if call.Last("user") == "talk" {
				call.Say("word ")
			} else {
				call.Raw(": alive\n\n" + `data: {"choices":[{"delta":{}}],"usage":{"prompt_tokens":3,"completion_tokens":1}}` + "\n\n")
			}
			next := make(chan struct{})
			time.AfterFunc(time.Millisecond, func() { close(next) })
			if !call.Await(next) {
				hungUp <- struct{}{}
				return
			}
		}
	}, "--engine-timeout", "500ms")

	response := server.Create(rig.Ask("talk", `"max_output_tokens":20`))
	require.Equal(t, &events.IncompleteDetails{Reason: events.ReasonMaxOutputTokens}, response.IncompleteDetails)
	require.Equal(t, 50, response.Usage.OutputTokens)
	const limited = `{"model":"` + testkit.Model + `","max_tokens":20,"messages":[{"role":"user","content":"talk"}]}`
	require.Contains(t, string(server.Do("POST", "/v1/chat/completions", limited).Body), `"finish_reason":"length"`)
	require.Contains(t, string(server.Do("POST", "/v1/messages", limited).Body), `"stop_reason":"max_tokens"`)
	testkit.Until(t, "the engine's requests are cancelled", func() bool { return len(hungUp) == 3 })

	idle := server.Settled(server.Create(rig.Ask("idle", background)).ID)
	require.Equal(t, events.Failed, idle.Status)
	require.Contains(t, idle.Error.Message, "The engine fell silent")
}
