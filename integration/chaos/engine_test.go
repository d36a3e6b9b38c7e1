package chaos

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"respool/events"
	"respool/internal/testkit"
)

const (
	tokenEvery = 60 * time.Millisecond
	// reloadTime is how long an engine that a request has crashed may go on to fail its probes.
	reloadTime = 200 * time.Millisecond
)

// An engine answers prompts, and continues from a trailing assistant message as
// llama-server does.
type engine struct {
	*testkit.Engine
	// stalling silences a generation until its caller hangs up, and dropping breaks it off.
	stalling, dropping atomic.Bool
	// refusal is the latest one, or nil.
	refusal atomic.Pointer[refusal]
	// These count calls.
	begun, continued, stalled, dropped, refused, crashed atomic.Int64
	// asked has the prompts that any engine of the fleet has begun to answer.
	asked *sync.Map
}

// A refusal is a spell in which an engine passes its probes, and serves no new call.
// It outlasts its end until it has met a call, so that it never passes unnoticed.
type refusal struct {
	reply         func(*testkit.Call)
	ended, metOne atomic.Bool
}

func (r *refusal) isOn() bool { return r != nil && (!r.ended.Load() || !r.metOne.Load()) }

func newEngine(t testing.TB, asked *sync.Map) *engine {
	e := &engine{asked: asked}
	e.Engine = testkit.NewEngine(t, "llamacpp", e.serve)
	return e
}

func (e *engine) serve(call *testkit.Call) {
	p, err := parsePrompt(call.Last("user"))
	refusal := e.refusal.Load()
	switch {
	case err != nil:
		call.Refuse(http.StatusBadRequest, "the prompt is not from the script")
	case refusal.isOn():
		refusal.metOne.Store(true)
		e.refused.Add(1)
		refusal.reply(call)
	case p.task == crash:
		e.crash(p.key%2 == 0)
	case p.task == loop:
		e.takeTurn(call, p)
	default:
		e.generate(call, p)
	}
}

// takeTurn makes a loop's next round of calls, or answers once it has every result.
func (e *engine) takeTurn(call *testkit.Call, p prompt) {
	toCall := p.calls()
	for _, message := range call.Request.Messages {
		if message.Role != "tool" {
			continue
		}
		var result string
		if json.Unmarshal(message.Content, &result) != nil || len(toCall) == 0 || !strings.HasPrefix(result, toCall[0].arguments) {
			call.Refuse(http.StatusBadRequest, "a result is not that of the script's call")
			return
		}
		toCall = toCall[1:]
	}
	if len(toCall) == 0 {
		e.generate(call, p)
		return
	}
	e.begun.Add(1)
	tokens := 0
	for index, next := range toCall[:callsPerRound] {
		name := events.FunctionName(serverLabel, next.tool)
		for _, fragment := range next.fragments() {
			if !e.awaitToken(call) {
				return
			}
			call.ToolCall(index, name, fragment)
			name, tokens = "", tokens+1
		}
	}
	call.Finish("tool_calls", tokens)
}

// crash breaks every connection. An engine that does not reload passes its next probe, which hides the crash.
func (e *engine) crash(reloads bool) {
	e.crashed.Add(1)
	if reloads {
		e.Loading.Store(true)
		time.AfterFunc(reloadTime, func() { e.Loading.Store(false) })
	}
	e.DropAll()
}

func (e *engine) generate(call *testkit.Call, p prompt) {
	text, arguments := p.answer()
	prefill := call.Last("assistant")
	_, askedBefore := e.asked.LoadOrStore(p, true)
	if askedBefore {
		e.continued.Add(1)
	}
	for len(text) > 0 && strings.HasPrefix(prefill, text[0]) {
		prefill, text = prefill[len(text[0]):], text[1:]
	}
	if prefill != "" {
		call.Refuse(http.StatusBadRequest, "the prefill is not from the script")
		return
	}
	reason := "stop"
	limit := call.Request.MaxTokens
	if limit > 0 && limit < len(text) {
		text, reason = text[:limit], "length"
	}

	e.begun.Add(1)
	for _, token := range text {
		if !e.awaitToken(call) {
			return
		}
		call.Say(token)
	}
	name := toolName
	for _, fragment := range arguments {
		if !e.awaitToken(call) {
			return
		}
		call.ToolCall(0, name, fragment)
		name, reason = "", "tool_calls"
	}
	call.Finish(reason, len(text)+len(arguments))
}

// awaitToken takes the time of one token. It reports false if the generation goes no further.
func (e *engine) awaitToken(call *testkit.Call) bool {
	select {
	case <-call.Gone:
		return false
	case <-time.After(tokenEvery):
	}
	switch {
	case e.dropping.Load():
		e.dropped.Add(1)
		call.Drop()
	case e.stalling.Load():
		e.stalled.Add(1)
		<-call.Gone
		return false
	}
	return true
}
