package gpu

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func listing(id, ownedBy string) script {
	return always(fmt.Sprintf(`{"data":[{"id":%q,"owned_by":%q}]}`, id, ownedBy))
}

func TestEachKindIsRecognised(t *testing.T) {
	const models = "/v1/models"
	version := always(`{"version":"0.24.0"}`)
	python := http.Header{"Server": {"BaseHTTP/0.6 Python/3.11.2"}}
	mlx := http.Header{"Server": python["Server"], "Access-Control-Allow-Methods": {"*"}}
	for name, c := range map[string]struct {
		routes routes
		header http.Header
		kind   string
		slots  int
	}{
		"llama-server":           {routes{models: listing("m", "llamacpp"), "/props": always(`{"total_slots":3}`)}, nil, llamaCpp, 3},
		"vLLM's Rust front end":  {routes{models: listing("m", "vllm-frontend-rs")}, nil, vLLM, 64},
		"Ollama":                 {routes{models: listing("m:1b", "library")}, nil, ollama, 1},
		"Ollama with namespaces": {routes{models: listing("ada/m:1b", "ada"), "/api/version": version}, nil, ollama, 1},
		"another with an owner":  {routes{models: listing("ada/m", "ada"), "/api/version": always("<html>")}, nil, "ada", 64},
		"an imitation of Ollama": {routes{models: listing("m", "other"), "/api/version": version}, nil, "other", 64},
		"mlx-lm":                 {routes{models: listing("m", "")}, mlx, mlxLM, 32},
		"another in Python":      {routes{models: listing("m", "")}, python, "", 64},
		"mlx-vlm":                {routes{models: listing("m", "")}, http.Header{"Server": {"mlx_vlm/0.8.6"}}, mlxVLM, 64},
		"vllm-mlx":               {routes{models: listing("m", "vllm-mlx"), "/health": always(`{"engine_type":"simple"}`)}, nil, vLLMMLX, 1},
		"vllm-mlx that batches":  {routes{models: listing("m", "vllm-mlx"), "/health": always(`{"engine_type":"batched"}`)}, nil, vLLMMLX, 64},
	} {
		t.Run(name, func(t *testing.T) {
			engine := newScriptedEngine(t, Config{}, c.routes)
			engine.header = c.header
			offer := engine.probe()
			require.Equal(t, c.kind, offer.Models[0].Engine)
			require.Equal(t, c.slots, offer.Slots)
			require.Equal(t, c.kind == llamaCpp || c.kind == vLLM || c.kind == ollama, offer.Models[0].EnforcesSchema)
		})
	}
}

func TestWhatAnEngineIgnoresIsRefused(t *testing.T) {
	const (
		tools  = `"tools":[{"name":"a"}]`
		forced = tools + `,"tool_choice":"required"`
	)
	imageByURL := said(events.User, "")
	imageByURL.Content = []events.Part{{Type: events.InputImage, ImageURL: "https://x"}}
	for _, c := range []struct {
		kind, parser, fields string
		// param is that of the refusal, or empty if the request is taken.
		param string
	}{
		{mlxLM, "", forced, "tool_choice"},
		{mlxLM, "", `"logprobs":true`, "top_logprobs"},
		{mlxLM, "", `"format":{"type":"json_object"}`, "text.format"},
		{vLLMMLX, "", forced, "tool_choice"},
		{vLLMMLX, "", `"logprobs":true`, "top_logprobs"},
		{mlxVLM, "", forced, "tool_choice"},
		{mlxVLM, "", `"logprobs":true`, ""},
		{vLLM, "", `"extras":{"guided_choice":["a"]}`, ""},
		{llamaCpp, "", tools + `,"format":{"type":"json_object"}`, ""},
		// This SGLang has no tool call parser.
		{sgLang, "", tools, "tools"},
		{sgLang, "hermes", tools, ""},
		{sgLang, "hermes", forced, "tool_choice"},
	} {
		engine := newScriptedEngine(t, Config{Parsers: map[string]string{"": c.parser}}, routes{
			"/v1/models": listing("m", c.kind), sgLangKind.reportRoute: always(`{"tool_call_parser":null}`),
		})
		param := ""
		if problem := engine.probe().Models[0].Refusal(promptOf(t, c.fields)); problem != nil {
			param = problem.Param
		}
		require.Equal(t, c.param, param, c)
	}
	model := newScriptedEngine(t, Config{}, routes{"/v1/models": listing("m", "library")}).probe().Models[0]
	require.ErrorContains(t, model.Refusal(promptOf(t, "", imageByURL)), "data: URL")
}

func TestOllamasDefaultTagMayBeLeftOut(t *testing.T) {
	names := func(aliases map[string][]string) (names []string) {
		engine := newScriptedEngine(t, Config{Aliases: aliases}, routes{"/v1/models": listing("smol:latest", "library")})
		for _, model := range engine.probe().Models {
			require.Equal(t, "smol:latest", model.SourceName())
			names = append(names, model.Name)
		}
		return names
	}
	require.Equal(t, []string{"smol", "smol:latest"}, names(nil))
	require.Equal(t, []string{"chat"}, names(map[string][]string{"smol": {"chat"}}))
}

func TestSGLangIsAskedWhetherItIsReady(t *testing.T) {
	engine := newScriptedEngine(t, Config{}, routes{
		"/v1/models": listing("m", "sglang"), "/ready": func(string) reply { return reply{status: http.StatusServiceUnavailable} },
	})
	_, err := engine.Probe(t.Context())
	require.ErrorContains(t, err, "503")
	require.Empty(t, engine.requests("/health"))
}

func TestLlamaServerWithAFolderOfModels(t *testing.T) {
	const props = `{"total_slots":2,"default_generation_settings":{"n_ctx":512},"chat_template_caps":{"supports_tools":false}}`
	engine := newScriptedEngine(t, Config{}, routes{
		"/v1/models": always(`{"data":[{"id":"a&b","owned_by":"llamacpp","status":{"value":"loaded"}},
			{"id":"c","owned_by":"llamacpp","status":{"value":"unloaded"}}]}`),
		"/props?autoload=false&model=a%26b": always(props),
		"/props?autoload=true&model=c":      always(props),
	})
	offer := engine.probe()
	require.Equal(t, 2, offer.Slots)
	require.False(t, offer.Models[0].Has(events.FeatureTools))
	require.True(t, offer.Models[1].Has(events.FeatureTools))
	require.Empty(t, engine.requests("/props?autoload=true&model=c"), "a probe loads no model")
	require.Equal(t, []string{"refused:invalid_prompt"}, engine.generate(offer.Models[1], promptOf(t, `"tools":[{"name":"a"}]`)))
}

func TestTheDocsNameEachKindsEvidence(t *testing.T) {
	docs, err := os.ReadFile("../docs/engines.md")
	require.NoError(t, err)
	for name, kind := range kinds {
		require.NotZero(t, kind.evidence, name)
		require.Contains(t, string(docs), kind.evidence.ran, name)
		require.Contains(t, string(docs), kind.evidence.read, name)
	}
}
