//go:build clients

package clients

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// answer is the script that the programs under python/ and node/ expect. The first
// word of a question chooses its answer.
func answer(e *engine, turn *testkit.Turn) {
	question := turn.Last("user")
	switch verb, _, _ := strings.Cut(question, "-"); verb {
	case "hold":
		if turn.Say("one "); turn.Await(e.gate(question)) {
			turn.Say("two")
			turn.Finish("stop", 2)
		}
	case "tides":
		ports, times := []string{"Brest", "Cork"}, results(turn)
		if len(times) < len(ports) {
			turn.Think("Look it up.")
			call(turn, 0, "tide", fmt.Sprintf(`{"port": %q}`, ports[len(times)]))
			turn.Finish("tool_calls", 9)
			return
		}
		turn.Say("High water: ", strings.Join(times, ", "))
		turn.Finish("stop", 2)
	case "recall":
		turn.Say(transcript(turn))
		turn.Finish("stop", 1)
	case "long":
		turn.Say("The sea is")
		turn.Finish("length", 3)
	case "cut":
		turn.Call(0, "tide", `{"port": "Bre`)
		turn.Finish("length", 9)
	case "unclosed": // the arguments parse, but the engine never ended the call
		turn.Call(0, "tide", `{"port": "Brest"}`)
		turn.Finish("length", 9)
	case "stall":
		turn.Call(0, "tide", `{"port": "Brest"}`)
		<-turn.Gone
	case "break":
		turn.Say("The sea")
		turn.Drop()
	default:
		turn.Think("A greeting.")
		turn.Say("Hello", " there.")
		turn.Finish("stop", 3)
	}
}

// passes runs a program of unittest or node:test cases against a server of its own.
func passes(t *testing.T, p program, flags []string, env ...string) *engine {
	t.Helper()
	e := newEngine(t, answer)
	server := e.serve(t, flags...)
	result := p.run(t, append(env, "ENGINE_URL="+e.URL,
		"OPENAI_BASE_URL="+server.URL+"/v1", "OPENAI_API_KEY=none",
		"ANTHROPIC_BASE_URL="+server.URL, "ANTHROPIC_API_KEY=none")...)
	require.Zero(t, result.Code, "%s%s", result.Stdout, result.Stderr)
	require.NotEmpty(t, e.Turns(), "the program ran no case")
	t.Log(result.Stdout, result.Stderr)
	return e
}

func TestOpenAI(t *testing.T) {
	t.Parallel()
	for name, p := range map[string]program{"python": python("openai_test"), "node": node("openai.test")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			receiver := rig.FreeAddress(t)
			secret := "whsec_" + base64.StdEncoding.EncodeToString([]byte("a secret of thirty-two bytes, ok"))
			e := passes(t, p, []string{"--webhook-url", "http://" + receiver, "--webhook-secret", secret},
				"WEBHOOK_URL=http://"+receiver, "OPENAI_WEBHOOK_SECRET="+secret)
			require.Equal(t, 1, e.asked("hello-once"), "generations under one Idempotency-Key")
			require.Equal(t, 1, e.asked("hold-resume"), "generations of a resumed response")
			require.Equal(t, 1, e.asked("break-plain"), "generations of a response that failed")
		})
	}
}

func TestAgentsSDK(t *testing.T) {
	t.Parallel()
	passes(t, python("agents_test"), nil, "OPENAI_AGENTS_DISABLE_TRACING=1")
}

func TestAISDK(t *testing.T) {
	t.Parallel()
	passes(t, node("ai.test"), nil)
}

func TestAnthropicPython(t *testing.T) {
	t.Parallel()
	passes(t, python("anthropic_test"), nil)
}
