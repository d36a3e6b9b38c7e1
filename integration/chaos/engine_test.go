package chaos

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"respool/internal/testkit"
)

const tokenEvery = 60 * time.Millisecond

// A prompt determines the scripted engine's whole answer.
type prompt struct {
	key    uint64
	length int
}

const promptFormat = "Recite %d in %d tokens."

func (p prompt) String() string { return fmt.Sprintf(promptFormat, p.key, p.length) }

func parsePrompt(text string) (p prompt, err error) {
	_, err = fmt.Sscanf(text, promptFormat, &p.key, &p.length)
	return p, err
}

// tokens all differ, so that one which is repeated, lost or another response's shows.
func (p prompt) tokens() []string {
	endings := []string{" ", " ", "\n", "é", "潮", "🌊", `"`, `\`, "<", "\x00"}
	random := rand.New(rand.NewPCG(p.key, 0))
	tokens := make([]string, p.length)
	for i := range tokens {
		tokens[i] = fmt.Sprintf("%d:%x%s", i, random.Uint32(), endings[random.IntN(len(endings))])
	}
	return tokens
}

// An engine recites prompts, and continues from a trailing assistant message as
// llama-server does.
type engine struct {
	*testkit.Engine
	// stalling silences a generation until its caller hangs up, and dropping breaks it off.
	stalling, dropping atomic.Bool
	// These count generations.
	begun, continued, stalled, dropped atomic.Int64
	// asked has the prompts that any engine of the fleet has been sent.
	asked *sync.Map
}

func newEngine(t testing.TB, asked *sync.Map) *engine {
	e := &engine{asked: asked}
	e.Engine = testkit.NewEngine(t, "llamacpp", e.recite)
	return e
}

func (e *engine) recite(call *testkit.Call) {
	p, err := parsePrompt(call.Last("user"))
	rest, prefill := p.tokens(), call.Last("assistant")
	_, askedBefore := e.asked.LoadOrStore(p, true)
	if prefill != "" || askedBefore {
		e.continued.Add(1)
	}
	for len(rest) > 0 && strings.HasPrefix(prefill, rest[0]) {
		prefill, rest = prefill[len(rest[0]):], rest[1:]
	}
	if err != nil || prefill != "" {
		call.Refuse(http.StatusBadRequest, "the prompt or the prefill is not from the script")
		return
	}
	reason := "stop"
	limit := call.Request.MaxTokens
	if limit > 0 && limit < len(rest) {
		rest, reason = rest[:limit], "length"
	}
	e.begun.Add(1)
	for _, token := range rest {
		select {
		case <-call.Gone:
			return
		case <-time.After(tokenEvery):
		}
		switch {
		case e.dropping.Load():
			e.dropped.Add(1)
			call.Drop()
		case e.stalling.Load():
			e.stalled.Add(1)
			<-call.Gone
			return
		}
		call.Say(token)
	}
	call.Finish(reason, len(rest))
}
