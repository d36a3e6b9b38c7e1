package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"time"

	"respool/internal/terminal"
)

// A memory is how an agent's earlier turns reach the server.
type memory string

const (
	chained        memory = "chained"
	inConversation memory = "in a conversation"
	resent         memory = "resent whole"
)

const (
	turnBytes = 10_000
	// In the timed load, an agent's session starts with firstPromptBytes, and has sessionTurns turns.
	firstPromptBytes = 100_000
	sessionTurns     = 10
)

// An agent has a session of turns with one server.
type agent struct {
	target *target
	memory memory
	order  order
	turns  int
	// link is the request's field that names the previous response or the conversation, with a comma after it.
	link string
	// messages is the JSON of the earlier turns, if they are resent.
	messages []byte
}

func newAgent(t *target, m memory, o order) *agent {
	if t.chat {
		m = resent // the proxy stores nothing
	}
	return &agent{target: t, memory: m, order: o}
}

// noise returns text that has no repeats, which is the worst case for storing it.
func noise(size int) string {
	data := make([]byte, size*3/4)
	_, _ = rand.Read(data) // never fails
	return base64.StdEncoding.EncodeToString(data)
}

var responseID = regexp.MustCompile(`"id": ?"(resp_[^"]+)"`)

// turn says size more bytes, and streams the reply.
func (a *agent) turn(ctx context.Context, size int, saw func(sent time.Time)) error {
	a.messages = fmt.Appendf(a.messages, `{"role":"user","content":"%s %s"}`, a.order, noise(size))
	path, fields := "/v1/responses", a.link+`"input"`
	switch {
	case a.target.chat:
		path, fields = "/v1/chat/completions", `"messages"`
	case a.memory == resent:
		fields = `"store":false,"input"`
	}
	body := fmt.Sprintf(`{"model":%q,"stream":true,%s:[%s]}`, a.target.model, fields, a.messages)
	a.turns++
	if a.memory == resent {
		a.messages = append(a.messages, `,{"role":"assistant","content":"Go on."},`...)
	} else {
		a.messages = a.messages[:0]
	}

	reply, err := open(ctx, http.MethodPost, a.target.url+path, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	stream := bufio.NewReader(reply)
	if a.memory == chained {
		opening, _ := stream.Peek(256) // a stream that is shorter has no id
		match := responseID.FindSubmatch(opening)
		if match == nil {
			return fmt.Errorf("the stream does not begin with a response's id: %q", opening)
		}
		a.link = fmt.Sprintf(`"previous_response_id":%q,`, match[1])
	}
	return verify(stream, a.target.chat, a.order.tokens, saw)
}

// sessions returns a client that has one session after another.
func sessions(t *target, m memory, o order) streamer {
	a := newAgent(t, m, o)
	return func(ctx context.Context, saw func(sent time.Time)) error {
		if a.turns == sessionTurns {
			a = newAgent(t, m, o)
		}
		if a.turns == 0 {
			return a.turn(ctx, firstPromptBytes, saw)
		}
		return a.turn(ctx, turnBytes, saw)
	}
}

func agents(ctx context.Context, b *bench) error {
	for _, m := range []memory{chained, resent} {
		l := load{clients: 16, order: order{tokens: 32}, memory: m, length: b.Duration}
		title := fmt.Sprintf("16 agents, prompts of 100 KB that grow by 10 KB a turn, %s", m)
		if err := b.compare(ctx, title, l, requestRate, firstToken, cpuPerRequest); err != nil {
			return err
		}
	}
	return nil
}

// walWindow is how many turns each figure of walPerTurn is the median of. A median leaves out the turns that met a checkpoint.
const walWindow = 5

func walPerTurn(ctx context.Context, b *bench) error {
	fmt.Printf("WAL for a turn of 10 KB of random text: the median of the %d turns up to each\n", walWindow)
	rows := [][]string{{"HISTORY", "TURN", "WAL"}}
	for _, m := range []memory{chained, inConversation, resent} {
		a := newAgent(b.respool, m, order{tokens: 8})
		if m == inConversation {
			conversation, err := fetch(ctx, http.MethodPost, b.respool.url+"/v1/conversations", "{}")
			if err != nil {
				return err
			}
			a.link = fmt.Sprintf(`"conversation":%q,`, conversation.ID)
		}
		for turn := 10; turn <= b.Turns; turn *= 10 {
			wal, err := b.walUpTo(ctx, a, turn)
			if err != nil {
				return err
			}
			rows = append(rows, []string{string(m), fmt.Sprint(turn), fmt.Sprintf("%.0f KiB", wal/1024)})
		}
	}
	return terminal.Table(os.Stdout, rows)
}

// walUpTo goes on with a session up to a turn, and returns the median WAL of its last turns.
func (b *bench) walUpTo(ctx context.Context, a *agent, last int) (float64, error) {
	// A server keeps nothing of a history that is resent, so the turns before the window need not be sent.
	for a.memory == resent && a.turns < last-walWindow {
		a.messages = fmt.Appendf(a.messages, `{"role":"user","content":"%s"},{"role":"assistant","content":"Go on."},`, noise(turnBytes))
		a.turns++
	}
	var sizes []float64
	for a.turns < last {
		before, beforeErr := b.number(ctx, walBytes)
		turnErr := a.turn(ctx, turnBytes, func(time.Time) {})
		after, afterErr := b.number(ctx, walBytes)
		if err := cmp.Or(beforeErr, turnErr, afterErr); err != nil {
			return 0, err
		}
		sizes = append(sizes, after-before)
	}
	return quantile(sizes[len(sizes)-walWindow:], 0.5), nil
}
