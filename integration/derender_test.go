package integration

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/gpu"
	"respool/gpu/llama"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// The ids come from a real llama-server, which also decodes them.
func TestDerenderDecodesTokenIDsThroughAnEngine(t *testing.T) {
	t.Parallel()
	engine := startLlamaServer(t, rig.Fixture(t, "engines/scripted.gguf"))
	direct := (&rig.Client{URL: engine.URL(), T: t}).With("Authorization", "Bearer "+engine.Key())
	server := rig.NewFleet(t).Start("serve", "--engine", engine.URL(), "--engine-key", engine.Key(), "--parser", "qwen3")

	const chatRequest = `{"model":"scripted","messages":[{"role":"user","content":"Tide?"}],
		"tools":[{"type":"function","function":{"name":"get_tide","parameters":{"type":"object"}}}]}`
	type llamaReply struct {
		Prompt string
		Tokens []int
	}
	prompt := rig.OK[llamaReply](direct, http.MethodPost, "/apply-template", chatRequest).Prompt
	completion := fmt.Sprintf(`{"prompt":%s,"temperature":0,"n_predict":40,"return_tokens":true}`, events.JSON(prompt))
	ids := rig.OK[llamaReply](direct, http.MethodPost, "/completion", completion).Tokens
	want := []string{"reasoningcompletedNeeddata.", "messagecompletedCheckingnow.", `function_callcompletedget_tide{"port":"Brest"}`}

	requestFile := filepath.Join(t.TempDir(), "request.json")
	require.NoError(t, os.WriteFile(requestFile, []byte(chatRequest), 0o600))
	command := rig.Run(t, string(events.JSON(ids)), "derender", "--request", requestFile,
		"--engine", engine.URL(), "--engine-key", engine.Key(), "--parser", "qwen3", "--prompt-tokens", "7")
	require.Zero(t, command.Code, command.Stderr)
	var printed events.Response
	require.NoError(t, json.Unmarshal([]byte(command.Stdout), &printed))
	require.Equal(t, want, loosely(printed.Output))
	require.Equal(t, 7+len(ids), printed.Usage.TotalTokens)

	// The routes take the raw format from the worker.
	overHTTP := func(fields string) *events.Response {
		return rig.OK[*events.Response](server.Client, http.MethodPost, "/v1/derender", `{"request":`+chatRequest+`,`+fields+`}`)
	}
	generated := func(ids []int, finish string) string {
		return fmt.Sprintf(`"generate_response":{"choices":[{"index":0,"token_ids":%s,"finish_reason":%q}]}`, events.JSON(ids), finish)
	}
	require.Equal(t, want, loosely(overHTTP(fmt.Sprintf(`"token_ids":%s`, events.JSON(ids))).Output))
	asVLLM := server.Do(http.MethodPost, "/v1/chat/completions/derender", `{"chat_request":`+chatRequest+`,`+generated(ids, "stop")+`}`)
	require.Contains(t, string(asVLLM.Body), `"finish_reason":"tool_calls"`)
	asVLLM = server.Do(http.MethodPost, "/v1/chat/completions/derender", `{"model":"scripted",`+generated(ids[:9], "length")+`}`)
	require.Contains(t, string(asVLLM.Body), `"finish_reason":"length"`)

	wave := rig.OK[llamaReply](direct, http.MethodPost, "/tokenize", `{"content":"a🌊"}`).Tokens
	require.Greater(t, len(wave), 2, "the character must be split across tokens")
	require.Equal(t, []string{"message completed a🌊"}, testkit.Outline(overHTTP(generated(wave, "stop")).Output))
	require.Equal(t, []string{"message incomplete a"}, testkit.Outline(overHTTP(generated(wave[:len(wave)-1], "length")).Output))

	foreign := server.Do(http.MethodPost, "/v1/derender", `{"request":`+chatRequest+`,"token_ids":[9999999]}`)
	require.Equal(t, http.StatusBadRequest, foreign.Status)
	require.Equal(t, "token_ids", foreign.Fault().Param)
}

// startLlamaServer runs a llama-server until the test ends, and waits until it has loaded its model.
func startLlamaServer(t *testing.T, model string) *llama.Server {
	config := llama.Config{Model: model, Slots: 1, Args: []string{"--threads", "1"}, Progress: t.Output(), Log: slog.New(slog.DiscardHandler)}
	server, err := llama.Prepare(t.Context(), config)
	require.NoError(t, err)
	stopped := make(chan error, 1)
	go func() { stopped <- server.Run(t.Context()) }()
	t.Cleanup(func() { <-stopped })
	engine, err := gpu.New(gpu.Config{URL: server.URL(), Key: server.Key()})
	require.NoError(t, err)
	testkit.Until(t, "llama-server is ready", func() bool {
		_, err := engine.Probe(t.Context())
		return err == nil
	})
	return server
}
