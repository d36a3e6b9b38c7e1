package gpu

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
)

const (
	heartbeat   = ": ping\n\n"
	tokenChunk  = `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n"
	stopChunk   = `data: {"choices":[{"finish_reason":"stop"}]}` + "\n\n"
	usageChunk  = `data: {"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":1}}` + "\n\n"
	doneLine    = "data: [DONE]\n\n"
	testTimeout = time.Minute
)

// The scripted engine sends its events a second apart, on a virtual clock, and then stays silent.
func TestWhenAReplyEnds(t *testing.T) {
	for name, c := range map[string]struct {
		events []string
		// pace is the interval between reads, and emitting is how long each delta's consumer blocks.
		pace, emitting time.Duration
		want           time.Duration
	}{
		"heartbeats are no progress":          {events: []string{heartbeat, heartbeat, heartbeat}, want: testTimeout},
		"nor are they after a token":          {events: []string{tokenChunk, heartbeat, heartbeat}, want: time.Second + testTimeout},
		"each delta starts the timeout again": {events: []string{tokenChunk, heartbeat, tokenChunk}, want: 3*time.Second + testTimeout},
		"a slow consumer is not silence":      {events: []string{tokenChunk}, emitting: time.Hour, want: time.Second + time.Hour + testTimeout},
		"nor is one of usage":                 {events: []string{usageChunk}, emitting: time.Hour, want: time.Hour + testTimeout},
		"pacing is not silence": {
			events: []string{tokenChunk, tokenChunk}, pace: time.Hour, want: 2*time.Second + time.Hour + testTimeout,
		},
		"after a finish, a short unpaced wait": {events: []string{tokenChunk, stopChunk}, pace: time.Hour, want: 2*time.Second + usageTimeout},
		"after [DONE], a shorter one":          {events: []string{tokenChunk, doneLine}, pace: time.Hour, want: 2*time.Second + drainTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				body, engine := io.Pipe()
				go func() {
					for _, event := range c.events {
						time.Sleep(time.Second)
						_, _ = io.WriteString(engine, event) // a reader that left early fails the test below
					}
				}()
				started := time.Now()
				timer := time.AfterFunc(testTimeout, func() { engine.CloseWithError(errStalled) })
				readReply(
					&stallReader{body: body, timer: timer, timeout: testTimeout},
					func() time.Duration { return c.pace },
					func(events.Delta) { time.Sleep(c.emitting) },
				)
				require.Equal(t, c.want, time.Since(started))
			})
		})
	}
}

// The scripted engine sends the start, and then one chunk every 700 ms for ever, on a virtual clock. N in a chunk counts up.
func TestEndlessChunksWithNoOutput(t *testing.T) {
	const interval = 700 * time.Millisecond
	choice := func(fields string) string { return `data: {"choices":[{` + fields + "}]}\n\n" }
	risingUsage := `data: {"usage":{"prompt_tokens":5,"completion_tokens":N}}` + "\n\n"
	for name, c := range map[string]struct {
		start, endless string
		want           time.Duration
		maxDeltas      int
	}{
		"comments":            {"", heartbeat, testTimeout, 0},
		"blank lines":         {"", "\n", testTimeout, 0},
		"space in plain JSON": {"{", " ", testTimeout, 0},
		"empty deltas":        {"", choice(`"delta":{"role":"assistant","content":""},"token_ids":[]`), testTimeout, 0},
		"usage":               {"", risingUsage, testTimeout, 2},
		"usage after a token": {tokenChunk, risingUsage, testTimeout, 3},
		"empty fragments":     {"", choice(`"delta":{"tool_calls":[{"index":0,"function":{"arguments":""}}]}`), testTimeout, 1},
		"one name again":      {"", choice(`"delta":{"tool_calls":[{"index":0,"function":{"name":"a"}}]}`), interval + testTimeout, 1},
		"usage after the end": {stopChunk, risingUsage, usageTimeout, 3},
		"the finish again":    {stopChunk, stopChunk, usageTimeout, 1},
		"other finishes":      {stopChunk, choice(`"finish_reason":"rN"`), usageTimeout, maxFinishes},
		"errors":              {"", `data: {"error":"N"}` + "\n\n", interval + usageTimeout, maxProblems},
		"tokens with no text": {"", choice(`"token_ids":[N]`), maxTextlessTimeouts * testTimeout, 260},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				body, engine := io.Pipe()
				defer time.Sleep(interval) // for the engine to find the pipe closed
				defer body.CloseWithError(errStalled)
				go func() {
					_, err := io.WriteString(engine, c.start)
					for n := 1; err == nil; n++ {
						time.Sleep(interval)
						_, err = io.WriteString(engine, strings.Replace(c.endless, "N", fmt.Sprint(n), 1))
					}
				}()
				started := time.Now()
				timer := time.AfterFunc(testTimeout, func() { body.CloseWithError(errStalled) })
				var deltas []events.Delta
				// Pacing must not keep the timeout from running.
				pace := func() time.Duration { return interval }
				readReply(&stallReader{body: body, timer: timer, timeout: testTimeout}, pace, func(d events.Delta) { deltas = append(deltas, d) })
				require.InDelta(t, c.want, time.Since(started), float64(3*interval))
				require.LessOrEqual(t, len(deltas), c.maxDeltas)
				if c.endless == risingUsage {
					require.InDelta(t, int(c.want/interval), deltas[len(deltas)-1].Usage.OutputTokens, 2, "the last report is kept")
				}
			})
		})
	}
}

// A flood is a body whose reads never wait.
type flood string

func (f flood) Read(p []byte) (int, error) { return copy(p, f), nil }

func TestAFloodOfCommentsStalls(t *testing.T) {
	body := &stallReader{body: flood(":\n"), timer: time.NewTimer(time.Hour), timeout: time.Millisecond}
	require.Equal(t, events.CloseStalled, readReply(body, nil, func(d events.Delta) { t.Errorf("emitted %v", d) }))
}
