// Package sockets tests WebSocket mode in the built binary.
package sockets

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	unstored = `"store":false`
	tide     = `"tools":[{"type":"function","name":"tide","parameters":{"type":"object"}}]`
)

func after(id string) string { return fmt.Sprintf(`"previous_response_id":%q`, id) }

// An engine is a scripted engine. The first word of the last question chooses its answer, and some answers wait for a gate.
type engine struct {
	*testkit.Engine

	mu    sync.Mutex
	gates map[string]chan struct{}
}

func newEngine(t *testing.T) *engine {
	e := &engine{gates: map[string]chan struct{}{}}
	e.Engine = testkit.NewEngine(t, "scripted", e.answer)
	return e
}

// joiner is what respool puts between two adjacent messages of one role, which it sends to an engine as one.
const joiner = "\n\n"

func lastQuestion(call *testkit.Call) string {
	questions := strings.Split(call.Last("user"), joiner)
	return questions[len(questions)-1]
}

func (e *engine) answer(call *testkit.Call) {
	question := lastQuestion(call)
	verb, rest, _ := strings.Cut(question, " ")
	switch verb {
	case "pause":
		call.Say("one ")
		if call.Await(e.gate(question)) {
			call.Say("two")
			call.Finish("stop", 2)
		}
	case "ponder":
		call.Think("Hm.")
		if call.Await(e.gate(question)) {
			call.Say("The answer")
			call.Await(nil)
		}
	case "call":
		call.ToolCall(0, "tide", `{"port":`)
		if call.Await(e.gate(question)) {
			call.ToolCall(0, "", `"Oban"}`)
			call.Finish("tool_calls", 2)
		}
	case "use": // use TOOL ARGUMENTS
		name, arguments, _ := strings.Cut(rest, " ")
		call.ToolCall(0, name, arguments)
		call.Finish("tool_calls", 2)
	case "approve":
		call.ToolCall(0, "s__send", `{"text":`)
		if call.Await(e.gate(question)) {
			call.ToolCall(0, "", `"b"}`)
			call.Finish("tool_calls", 2)
		}
	case "flood":
		for range 64 {
			call.Say(strings.Repeat("sea ", 8<<10))
		}
		call.Finish("stop", 64)
	case "silence":
		call.Await(nil)
	default:
		call.Say("ok")
		call.Finish("stop", 1)
	}
}

func (e *engine) gate(question string) chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.gates[question] == nil {
		e.gates[question] = make(chan struct{})
	}
	return e.gates[question]
}

// open lets the answer to a question go on.
func (e *engine) open(question string) { close(e.gate(question)) }

// asked returns the latest generation whose last question is this one.
func (e *engine) asked(t *testing.T, question string) (found *testkit.Call) {
	t.Helper()
	testkit.Until(t, fmt.Sprintf("the engine is asked %.80q", question), func() bool {
		for _, call := range e.Calls() {
			if lastQuestion(call) == question {
				found = call
			}
		}
		return found != nil
	})
	return found
}

// prompt returns that generation's messages, as "role: text".
func (e *engine) prompt(t *testing.T, question string) (lines []string) {
	t.Helper()
	for _, message := range e.asked(t, question).Request.Messages {
		var text string
		_ = json.Unmarshal(message.Content, &text) // a message of calls alone has no text
		for part := range strings.SplitSeq(text, joiner) {
			lines = append(lines, strings.TrimSpace(message.Role+": "+part))
		}
	}
	return lines
}

func serve(t *testing.T, flags ...string) (*rig.Process, *engine, *rig.Fleet) {
	t.Helper()
	e, fleet := newEngine(t), rig.NewFleet(t)
	return fleet.Start("serve", append(flags, "--engine", e.URL, "--drain-timeout", "0s")...), e, fleet
}

// subtests returns a function that runs a subtest against a server that they share.
func subtests(t *testing.T, server *rig.Process) func(name string, test func(*testing.T, *rig.Client)) {
	return func(name string, test func(*testing.T, *rig.Client)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, server.For(t))
		})
	}
}

// requireError reads a lane's next error, and checks its status and its code.
func requireError(t *testing.T, s *rig.Socket, lane string, status int, code string) rig.Fault {
	t.Helper()
	message := s.Until(lane, "error")
	require.Equal(t, code, message.Error.Code, "%s", message.Raw)
	require.Equal(t, status, message.Status)
	require.NotEmpty(t, message.Error.Message)
	return message.Error
}

// begin creates a response, and returns its id once an event of a type has come.
func begin(s *rig.Socket, lane, body string, upTo events.EventType) string {
	s.Create(lane, body)
	s.Until(lane, upTo)
	return s.Stream(lane).ID()
}
