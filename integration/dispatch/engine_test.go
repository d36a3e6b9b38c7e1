package dispatch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
)

func sayOK(call *testkit.Call) {
	call.Say("ok")
	call.Finish("stop", 1)
}

// sayOKAfter answers once the gate is open.
func sayOKAfter(gate <-chan struct{}) func(*testkit.Call) {
	return func(call *testkit.Call) {
		if call.Await(gate) {
			sayOK(call)
		}
	}
}

// words returns tokens that all differ. None ends in a space, so any number of them can be given back as a prefill.
func words(count int) []string {
	tokens := make([]string, count)
	for i := range tokens {
		tokens[i] = fmt.Sprintf("(%d)", i)
	}
	return tokens
}

// afterPrefill returns the words that the call does not already have as the start of its answer.
func afterPrefill(call *testkit.Call, tokens []string) []string {
	return tokens[strings.Count(call.Last("assistant"), "("):]
}

// callsByInput counts an engine's calls for each input.
func callsByInput(engine *testkit.Engine) map[string]int {
	counts := map[string]int{}
	for _, call := range engine.Calls() {
		counts[call.Last("user")]++
	}
	return counts
}

// A switchboard hands the test each call to its engines, in the order of their arrival. The test then plays the engine's part.
type switchboard struct {
	t     *testing.T
	calls chan *manualCall
}

func newSwitchboard(t *testing.T) *switchboard {
	return &switchboard{t: t, calls: make(chan *manualCall)}
}

// A manualCall is a call that waits for the test to say what happens.
type manualCall struct {
	t           *testing.T
	request     *testkit.Call
	kind, input string
	// steps are run by the call's own goroutine, which alone may write its reply.
	steps chan func()
}

// engines starts one engine of each kind.
func (s *switchboard) engines(kinds ...string) (engines []*testkit.Engine) {
	for _, kind := range kinds {
		engines = append(engines, testkit.NewEngine(s.t, kind, func(call *testkit.Call) { s.connect(kind, call) }))
	}
	return engines
}

func (s *switchboard) connect(kind string, request *testkit.Call) {
	call := &manualCall{t: s.t, request: request, kind: kind, input: request.Last("user"), steps: make(chan func())}
	select {
	case s.calls <- call:
	case <-request.Gone:
		return
	}
	for {
		select {
		case step, more := <-call.steps:
			if !more {
				return
			}
			step()
		case <-request.Gone:
			return
		}
	}
}

func (s *switchboard) next() *manualCall {
	s.t.Helper()
	return testkit.Receive(s.t, "a call to an engine", s.calls)
}

// expect returns the next call, which must have this input.
func (s *switchboard) expect(input string) *manualCall {
	s.t.Helper()
	call := s.next()
	require.Equal(s.t, input, call.input, "the next call to an engine")
	return call
}

// answer says "ok" to this many calls, one after the other, and returns their inputs.
func (s *switchboard) answer(count int) (inputs []string) {
	s.t.Helper()
	for range count {
		call := s.next()
		inputs = append(inputs, call.input)
		call.finish("ok")
	}
	return inputs
}

func (c *manualCall) do(step func()) {
	c.t.Helper()
	select {
	case c.steps <- step:
	case <-c.request.Gone:
		c.t.Fatalf("respool has hung up on the call for %q", c.input)
	}
}

func (c *manualCall) say(tokens ...string) {
	c.t.Helper()
	c.do(func() { c.request.Say(tokens...) })
}

// finish says the last tokens. The usage counts only these.
func (c *manualCall) finish(tokens ...string) {
	c.t.Helper()
	c.finishAfter(0, tokens...)
}

// finishAfter is finish for a call that has said some tokens already.
func (c *manualCall) finishAfter(said int, tokens ...string) {
	c.t.Helper()
	c.do(func() {
		c.request.Say(tokens...)
		c.request.Finish("stop", said+len(tokens))
	})
	close(c.steps)
}

func (c *manualCall) drop() {
	c.t.Helper()
	c.do(c.request.Drop)
}

func (c *manualCall) awaitHangUp() {
	c.t.Helper()
	testkit.Receive(c.t, "respool to hang up on the call for "+c.input, c.request.Gone)
}
