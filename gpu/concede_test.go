package gpu

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestARefusedRequestIsMadeAgainWithoutWhatTheClientCanSpare(t *testing.T) {
	const (
		implied = `"reasoning_effort":"none","effort_implied":true`
		budget  = `"max_output_tokens":32000`
	)
	answered := []string{"text:ok", "finish:stop"}
	for name, c := range map[string]struct {
		engine, fields string
		// The engine answers a request that contains refuses with this status and message.
		refuses, message string
		status           int
		// keeps is part of the last request.
		keeps string
		tries int
		want  []string
	}{
		"implied kwargs": {
			"", implied, "chat_template_kwargs", "chat_template is not supported for Mistral tokenizers.", 400, "", 2, answered,
		},
		"an implied effort that is not named": {"", implied, "reasoning_effort", "Extra inputs are not permitted", 422, "", 2, answered},
		"an implied effort that the template raises on": {
			llamaCpp, implied, "enable_thinking", "Jinja Exception: Disabling thinking is not supported.", 500, "", 2, answered,
		},
		"the kwargs of an effort": {
			vLLM, `"reasoning_effort":"low"`, "chat_template_kwargs", "chat_template_kwargs is not supported", 400,
			`"reasoning_effort":"low"`, 2, answered,
		},
		"never the client's own kwargs": {
			"", `"extras":{"chat_template_kwargs":{"x":1}}`, "chat_template_kwargs", "chat_template_kwargs is not supported", 400,
			`"x":1`, 1, []string{"refused:invalid_prompt"},
		},
		"an effort for a model that cannot think": {
			ollama, `"reasoning_effort":"low"`, "reasoning_effort", `"smol:latest" does not support thinking`, 400, "", 2, answered,
		},
		"xhigh in the field, but not in the kwargs": {
			vLLM, `"reasoning_effort":"xhigh"`, `},"reasoning_effort":"xhigh"`, "reasoning_effort: Input should be 'low' or 'high'", 400,
			`"reasoning_effort":"xhigh","thinking":true},"reasoning_effort":"high"`, 2, answered,
		},
		"a budget that overflows": {
			"", budget, "max_tokens",
			"This model's maximum context length is 8192 tokens. However, you requested 32040 tokens.", 400, "", 2, answered,
		},
		"a budget that overflows, in other words": {
			"", budget, "max_tokens", "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 40 and 32000", 422, "", 2, answered,
		},
		"a budget above the server's limit": {
			"", budget, "32000", "max_tokens exceeds server limit (4096)", 400, `"max_tokens":4096`, 2, answered,
		},
		"never a budget that is too small": {
			"", `"max_output_tokens":5`, "max_tokens", "min_tokens must be less than or equal to max_tokens=5, got 10", 400,
			`"max_tokens":5`, 1, []string{"refused:invalid_prompt"},
		},
		"a prompt that overflows by itself": {
			"", budget, "hi", "The input (9030 tokens) is longer than the model's context length (2048 tokens).", 400,
			"32000", 1, []string{"refused:context_length_exceeded"},
		},
		"a schema that cannot be strict": {
			vLLM, `"tools":[{"name":"a"}],"tool_choice":"required"`, "strict", "Invalid structural tag specification.", 400,
			`"required"`, 2, answered,
		},
		"long call ids": {
			vLLM, "", "call_0123456789", "Tool call IDs should be alphanumeric strings with length 9!", 400, "tool_call_id", 2, answered,
		},
	} {
		t.Run(name, func(t *testing.T) {
			engine := newScriptedEngine(t, Config{}, routes{chatRoute: func(body string) reply {
				if strings.Contains(body, c.refuses) {
					return refusal(c.status, c.message)
				}
				return stream(answered...)
			}})
			prompt := promptOf(t, c.fields, said(events.User, "hi"), called("call_0123456789"), resultOf("call_0123456789", "A"))
			require.Equal(t, c.want, engine.generate(events.Model{Name: "m", Engine: c.engine}, prompt))
			requests := engine.requests(chatRoute)
			require.Len(t, requests, c.tries)
			require.Contains(t, requests[c.tries-1], c.keeps)

			engine.generate(events.Model{Name: "m", Engine: c.engine}, prompt)
			require.Equal(t, requests, engine.requests(chatRoute)[c.tries:], "another attempt makes the same requests")
		})
	}
}

func TestACountMakesTheSameConcessions(t *testing.T) {
	engine := newScriptedEngine(t, Config{}, routes{"/v1/tokenize": func(body string) reply {
		if strings.Contains(body, "chat_template_kwargs") || strings.Contains(body, "add_generation_prompt") {
			return refusal(400, "chat_template is not supported")
		}
		return reply{body: `{"count":7}`}
	}})
	prompt := promptOf(t, `"reasoning_effort":"none","effort_implied":true`, said(events.User, "hi"), said(events.Assistant, "It"))
	prompt.Continue = true
	require.Equal(t, events.Count{Tokens: 7}, engine.Count(t.Context(), events.Model{Name: "m", Engine: sgLang}, prompt))
}

func TestABusyEngineIsWaitedFor(t *testing.T) {
	busy, plain := capture(t, "vllm-mlx-busy.sse"), capture(t, "vllm-mlx-plain.sse")
	tries := 0
	engine := newScriptedEngine(t, Config{}, routes{
		"/v1/status": always(`{"num_running":1}`),
		chatRoute: func(string) reply {
			tries++
			if tries <= 3 {
				return reply{body: busy}
			}
			return reply{body: plain}
		},
	})
	pieces := engine.generate(events.Model{Name: "m", Engine: vLLMMLX}, promptOf(t, ""))
	require.Equal(t, "text:The", pieces[0])
	require.Equal(t, "finish:stop", pieces[len(pieces)-1])
	require.Len(t, engine.requests(chatRoute), 4)
}

func TestAFaultThatOnlyLooksBusyIsReported(t *testing.T) {
	t.Parallel()
	engine := newScriptedEngine(t, Config{}, routes{
		"/v1/status": always(`{"num_running":0}`), chatRoute: always(capture(t, "vllm-mlx-busy.sse")),
	})
	require.Equal(t, []string{"error:"}, engine.generate(events.Model{Name: "m", Engine: vLLMMLX}, promptOf(t, "")))
}

func TestAPromptThatOllamaWouldCutIsRefused(t *testing.T) {
	engine := newScriptedEngine(t, Config{}, routes{
		"/api/ps": always(`{"models":[{"name":"m","context_length":512}]}`),
		"/api/chat": func(body string) reply {
			if len(body) > 2000 && strings.Contains(body, `"truncate":false`) {
				return reply{400, `{"error":"the input length exceeds the context length"}`}
			}
			return reply{body: "{}"}
		},
		chatRoute: func(string) reply { return stream("text:ok") },
	})
	model := events.Model{Name: "m", Engine: ollama}
	long := said(events.User, strings.Repeat("word ", 500))

	require.Equal(t, []string{"text:ok"}, engine.generate(model, promptOf(t, "")))
	require.Empty(t, engine.requests("/api/chat"), "a short prompt needs no check")
	require.Equal(t, []string{"text:ok"}, engine.generate(model, promptOf(t, "", said(events.User, strings.Repeat("word ", 100)))))
	require.Len(t, engine.requests("/api/chat"), 1)
	require.Equal(t, []string{"refused:context_length_exceeded"}, engine.generate(model, promptOf(t, "", long)))
	require.Len(t, engine.requests(chatRoute), 2)

	truncating := promptOf(t, `"truncate":true`, long, said(events.Assistant, "yes"), said(events.User, "hi"))
	require.Equal(t, []string{"text:ok"}, engine.generate(model, truncating))
	require.NotContains(t, engine.requests(chatRoute)[2], "word")
}
