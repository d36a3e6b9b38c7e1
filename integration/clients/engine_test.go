//go:build clients

package clients

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// heartbeat is shorter than the engine's silence before each answer, so that every
// client meets the heartbeats of a long prefill.
const heartbeat = 10 * time.Millisecond

// An engine is a scripted engine with a tokenizer, and with gates that a client
// program opens by POST /open/{question}.
type engine struct {
	*testkit.Engine

	mu    sync.Mutex
	gates map[string]chan struct{}
}

func newEngine(t *testing.T, script func(*engine, *testkit.Call)) *engine {
	e := &engine{gates: map[string]chan struct{}{}}
	e.Engine = testkit.NewEngine(t, "scripted", func(call *testkit.Call) {
		time.Sleep(3 * heartbeat)
		script(e, call)
	})
	mux := http.NewServeMux()
	mux.Handle("/", e.Engine)
	mux.HandleFunc("POST /tokenize", countWords)
	mux.HandleFunc("POST /open/{question}", func(_ http.ResponseWriter, r *http.Request) { e.open(r.PathValue("question")) })
	server := httptest.NewServer(mux)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	e.URL = server.URL
	return e
}

// serve starts respool in front of the engine.
func (e *engine) serve(t *testing.T, flags ...string) *rig.Process {
	t.Helper()
	return rig.NewFleet(t).Start("serve", append(flags, "--engine", e.URL, "--heartbeat", heartbeat.String())...)
}

// countWords takes each word of the messages for a token.
func countWords(w http.ResponseWriter, r *http.Request) {
	var call testkit.Call
	if err := json.NewDecoder(r.Body).Decode(&call.Request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	fmt.Fprintf(w, `{"count":%d}`, len(strings.Fields(transcript(&call)))-len(call.Request.Messages))
}

func (e *engine) gate(question string) chan struct{} {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.gates[question] == nil {
		e.gates[question] = make(chan struct{})
	}
	return e.gates[question]
}

// open lets the answer to a question go on. It may be called only once for each question.
func (e *engine) open(question string) { close(e.gate(question)) }

// asked counts the generations that a question has caused.
func (e *engine) asked(question string) (n int) {
	for _, call := range e.Calls() {
		if call.Last("user") == question {
			n++
		}
	}
	return n
}

// transcript returns the prompt as lines of "role: text".
func transcript(call *testkit.Call) string {
	var lines []string
	for _, message := range call.Request.Messages {
		var text string
		_ = json.Unmarshal(message.Content, &text) // a message of calls alone has no text
		lines = append(lines, strings.TrimSpace(message.Role+": "+text))
	}
	return strings.Join(lines, "\n")
}

// results returns the tool outputs that follow the last question.
func results(call *testkit.Call) (outputs []string) {
	for _, message := range call.Request.Messages {
		switch message.Role {
		case "user":
			outputs = nil
		case "tool":
			var text string
			_ = json.Unmarshal(message.Content, &text) // an empty output fails the test's assertion
			outputs = append(outputs, text)
		}
	}
	return outputs
}

// streamToolCall sends a tool call with its arguments in two pieces, as engines do.
func streamToolCall(call *testkit.Call, index int, name, arguments string) {
	call.ToolCall(index, name, arguments[:len(arguments)/2])
	call.ToolCall(index, "", arguments[len(arguments)/2:])
}
