package gpu

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestURLsAsPeopleWriteThem(t *testing.T) {
	for _, url := range []string{
		"http://h:1", "http://h:1/", "h:1/v1", " http://h:1/v1/\r", "http://u:secret@h:1/v1/chat/completions", "h:1/v1/models",
	} {
		engine, err := New(Config{URL: url})
		require.NoError(t, err)
		require.Equal(t, "http://h:1", engine.String(), url)
	}
	_, err := New(Config{URL: "ftp://h"})
	require.ErrorContains(t, err, "should look like")
}

func TestWhatEachKindOfEngineIsAsked(t *testing.T) {
	const (
		hi      = `{"type":"message","role":"user","content":[{"type":"input_text","text":"hi"}]}`
		partial = `{"type":"message","role":"assistant","status":"incomplete","content":[{"type":"output_text","text":"It"}]}`
		tools   = `"tools":[{"name":"a"},{"name":"b"}]`
		toolB   = `{"type":"function","function":{"name":"b","parameters":{"type":"object","properties":{}}}}`
	)
	// Only the chat route is there, as behind some proxies.
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	for _, c := range []struct {
		name, engine, format, prompt string
		resume                       *events.Resume
		// want has fields of the engine's request. Null is one that must be absent.
		want string
	}{
		{"a named call", vLLM, "", `"request":{` + tools + `,"tool_choice":{"type":"function","name":"b"}}`, nil,
			`{"tool_choice":{"type":"function","function":{"name":"b"}}}`},
		{"a named call where the name is ignored", llamaCpp, "", `"request":{` + tools + `,"tool_choice":{"type":"function","name":"b"}}`, nil,
			`{"tool_choice":"required","tools":[` + toolB + `],"parallel_tool_calls":false}`},
		{"allowed tools", ollama, "",
			`"request":{` + tools + `,"tool_choice":{"type":"allowed_tools","mode":"auto","tools":[{"name":"b"}]}}`, nil,
			`{"tool_choice":"auto","tools":[` + toolB + `],"parallel_tool_calls":true}`},
		{"no calls", ollama, "", `"request":{` + tools + `,"tool_choice":"none"}`, nil, `{"tools":null,"tool_choice":null}`},
		{"any JSON", llamaCpp, "", `"request":{"format":{"type":"json_object"}}`, nil,
			`{"response_format":{"type":"json_schema","json_schema":{"name":"object","schema":{"type":"object"}}}}`},
		{"no thinking", vLLM, "", `"request":{"reasoning_effort":"none","extras":{"chat_template_kwargs":{"x":1}}}`, nil,
			`{"reasoning_effort":null,"chat_template_kwargs":{"enable_thinking":false,"thinking":false,"x":1}}`},
		{"no thinking", sgLang, "", `"request":{"reasoning_effort":"none"}`, nil,
			`{"reasoning_effort":"none","chat_template_kwargs":{"enable_thinking":false,"thinking":false}}`},
		{"no thinking", mlxVLM, "", `"request":{"reasoning_effort":"none"}`, nil, `{"enable_thinking":false,"chat_template_kwargs":null}`},
		{"the client's own switch", vLLM, "", `"request":{"reasoning_effort":"none","extras":{"chat_template_kwargs":{"thinking":true}}}`, nil,
			`{"chat_template_kwargs":{"enable_thinking":true,"thinking":true}}`},
		{"the highest effort", llamaCpp, "", `"request":{"reasoning_effort":"xhigh"}`, nil,
			`{"reasoning_effort":"xhigh","chat_template_kwargs":{"enable_thinking":true,"thinking":true,"reasoning_effort":"xhigh"}}`},
		{"a field that it has removed", vLLM, "", `"request":{"extras":{"guided_choice":["a"]}}`, nil,
			`{"guided_choice":null,"structured_outputs":{"choice":["a"]}}`},
		{"a forced call has an object", sgLang, "", `"request":{"tools":[{"name":"a","parameters":{}}],"tool_choice":"required"}`, nil,
			`{"tools":[{"type":"function","function":{"name":"a","parameters":{"type":"object"},"strict":true}}]}`},
		{"a seed", vLLM, "", `"request":{}`, nil, `{"seed":7,"max_tokens":null}`},
		{"no seed, and a budget", mlxLM, "", `"request":{}`, nil, `{"seed":null,"max_tokens":32768}`},
		{"a budget beyond the context", vLLM, "", `"request":{"max_output_tokens":32000}`, nil, `{"max_tokens":null}`},
		{"a penalty by its other name", llamaCpp, "", `"request":{"extras":{"repetition_penalty":1.1}}`, nil,
			`{"repeat_penalty":1.1,"repetition_penalty":null}`},
		{"raw text", vLLM, "hermes", `"request":{` + tools + `}`, nil,
			`{"tool_choice":"none","skip_special_tokens":false,"spaces_between_special_tokens":false}`},
		{"raw text", sgLang, "hermes", `"request":{` + tools + `}`, nil, `{"tool_choice":"auto","separate_reasoning":false}`},
		{"raw text", llamaCpp, "hermes", `"request":{` + tools + `}`, nil, `{"tool_choice":"none","reasoning_format":"none"}`},
		{"a forced call is left to the engine", vLLM, "hermes", `"request":{` + tools + `,"tool_choice":"required"}`, nil,
			`{"tool_choice":"required","skip_special_tokens":null}`},
		{"a continuation that fails over", sgLang, "", `"request":{"max_output_tokens":9},"continue":true,"items":[` + hi + `,` + partial + `]`,
			&events.Resume{Text: " is", Tokens: 2},
			`{"max_tokens":7,"continue_final_message":true,"add_generation_prompt":false,
			"messages":[{"role":"user","content":"hi"},{"role":"assistant","content":"It is"}]}`},
		{"a new turn that fails over", vLLM, "", `"items":[` + partial + `]`, &events.Resume{Text: "So"},
			`{"messages":[{"role":"assistant","content":"It"},{"role":"assistant","content":"So"}]}`},
		{"a new turn after the assistant's", llamaCpp, "", `"items":[` + partial + `]`, nil,
			`{"messages":[{"role":"assistant","content":"It"},{"role":"user","content":""}]}`},
		{"history", llamaCpp, "", `"request":{"instructions":"one"},"items":[` + hi + `,
			{"type":"reasoning","summary":[{"type":"summary_text","text":"hmm"}]},` + partial + `,
			{"type":"message","role":"assistant","content":[{"type":"output_text","text":" is"}]},
			{"type":"function_call","call_id":"1","name":"a","arguments":"{bad}"},
			{"type":"message","role":"developer","content":[{"type":"input_text","text":"two"}]},
			{"type":"function_call","call_id":"2","name":"b"},
			{"type":"function_call_output","call_id":"2","output":[
				{"type":"input_text","text":"B"},{"type":"input_image","image_url":"data:x"}]},` + hi + `,
			{"type":"function_call_output","call_id":"1","output":"A"}]`, nil,
			`{"messages":[{"role":"system","content":"one"},{"role":"user","content":"hi"},
			{"role":"assistant","content":"It is","reasoning_content":"hmm","tool_calls":[
				{"id":"1","type":"function","function":{"name":"a","arguments":"{\"malformed_arguments\":\"{bad}\"}"}},
				{"id":"2","type":"function","function":{"name":"b","arguments":"{}"}}]},
			{"role":"tool","content":"A","tool_call_id":"1"},
			{"role":"tool","content":"B","tool_call_id":"2"},
			{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:x"}},
				{"type":"text","text":"<system>\ntwo\n</system>"},{"type":"text","text":"hi"}]}]}`},
	} {
		t.Run(c.name+" on "+c.engine, func(t *testing.T) {
			engine, err := New(Config{URL: server.URL, Parsers: map[string]string{"": c.format}})
			require.NoError(t, err)
			prompt := events.Prompt{Resume: c.resume, Seed: 7}
			require.NoError(t, json.Unmarshal([]byte("{"+c.prompt+"}"), &prompt))
			plan, err := engine.newGeneration(events.Model{Name: "m", Engine: c.engine, Context: 2048}, nil).plan(t.Context(), &prompt)
			require.NoError(t, err)
			var got, want map[string]json.RawMessage
			require.NoError(t, json.Unmarshal(plan.body, &got))
			require.NoError(t, json.Unmarshal([]byte(c.want), &want))
			for field, value := range want {
				require.JSONEq(t, string(value), string(events.JSON(got[field])), field)
			}
		})
	}
}

func TestDiscoverReadsAScriptedNvidiaSMI(t *testing.T) {
	dir := t.TempDir()
	script := "#!/bin/sh\necho '0, GPU-aa, 512, 81559, 37, NVIDIA H100, PCIe'\necho '1, GPU-bb, [N/A], [N/A], [N/A], NVIDIA GB10'\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(script), 0o700))
	t.Setenv("PATH", dir)
	gpus, err := Discover(t.Context())
	require.NoError(t, err)
	require.Equal(t, []events.GPU{
		{UUID: "GPU-aa", Name: "NVIDIA H100, PCIe", MemoryUsedMiB: new(512), MemoryTotalMiB: new(81559), UtilizationPercent: new(37)},
		{Index: 1, UUID: "GPU-bb", Name: "NVIDIA GB10"},
	}, gpus)
}

func TestAShownPromptSaysWhetherAThoughtIsOpen(t *testing.T) {
	for shown, inThought := range map[string]bool{`assistant\n<think>\n`: true, `assistant\n<think>\n\n</think>\n\n`: false} {
		engine := newScriptedEngine(t, Config{Parsers: map[string]string{"": "qwen3-coder"}}, routes{
			"/tokenize": always(`{"tokens":[1,2]}`), "/detokenize": always(`{"prompt":"` + shown + `"}`),
		})
		plan, err := engine.newGeneration(events.Model{Name: "m", Engine: vLLM}, nil).plan(t.Context(), promptOf(t, ""))
		require.NoError(t, err)
		require.Equal(t, &events.Raw{Format: "qwen3-coder", InThought: inThought}, plan.raw, shown)
	}
}
