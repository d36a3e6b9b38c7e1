package gpu

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestReadPacing(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		interval time.Duration
		// The previous read was made at answerAge after the first delta, and returned size bytes
		// into a buffer of room bytes. The next comes after idle.
		answerAge, idle  time.Duration
		size, room       int
		noDelta, stopped bool
		want             time.Duration
	}{
		"a stream that has caught up waits":  {interval: 100 * ms, answerAge: 11 * ms, size: 200, room: 4096, want: 100 * ms},
		"time since the last read counts":    {interval: 100 * ms, answerAge: 11 * ms, size: 200, room: 4096, idle: 30 * ms, want: 70 * ms},
		"a reader that is late":              {interval: 100 * ms, answerAge: 11 * ms, size: 200, room: 4096, idle: 150 * ms},
		"no load":                            {interval: 0, answerAge: 11 * ms, size: 200, room: 4096},
		"before the first delta":             {interval: 100 * ms, answerAge: 11 * ms, size: 200, room: 4096, noDelta: true},
		"the first 10 ms of an answer":       {interval: 100 * ms, answerAge: 10 * ms, size: 200, room: 4096},
		"a read just under 2 KiB waits":      {interval: 100 * ms, answerAge: 11 * ms, size: 2047, room: 4096, want: 100 * ms},
		"a read of 2 KiB may have a backlog": {interval: 100 * ms, answerAge: 11 * ms, size: 2048, room: 4096},
		"so may one that filled its buffer":  {interval: 100 * ms, answerAge: 11 * ms, size: 200, room: 200},
		"after pacing is stopped":            {interval: 100 * ms, answerAge: 11 * ms, size: 200, room: 4096, stopped: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				body := io.MultiReader(strings.NewReader(strings.Repeat("a", c.size)), strings.NewReader("next"))
				paced := &pacedReader{body: body, interval: func() time.Duration { return c.interval }}
				if !c.noDelta {
					paced.noteDelta()
				}
				time.Sleep(c.answerAge)
				_, err := paced.Read(make([]byte, c.room))
				require.NoError(t, err)
				if c.stopped {
					paced.stopPacing()
				}
				time.Sleep(c.idle)

				started := time.Now()
				_, err = paced.Read(make([]byte, c.room))
				require.NoError(t, err)
				require.Equal(t, c.want, time.Since(started))
			})
		})
	}
}

// The scripted engine sends its events a second apart, on a virtual clock, and then stays silent.
func TestWhenAReplyEnds(t *testing.T) {
	const (
		heartbeat = ": ping\n\n"
		token     = `data: {"choices":[{"delta":{"content":"a"}}]}` + "\n\n"
		finish    = `data: {"choices":[{"finish_reason":"stop"}]}` + "\n\n"
		done      = "data: [DONE]\n\n"
		timeout   = time.Minute
	)
	for name, c := range map[string]struct {
		events []string
		// pace is the interval between reads, and emitting is how long each delta's consumer blocks.
		pace, emitting time.Duration
		want           time.Duration
	}{
		"heartbeats count during the prefill":  {events: []string{heartbeat, heartbeat, heartbeat}, want: 3*time.Second + timeout},
		"heartbeats do not count after it":     {events: []string{token, heartbeat, heartbeat}, want: time.Second + timeout},
		"each delta starts the timeout again":  {events: []string{token, heartbeat, token}, want: 3*time.Second + timeout},
		"a slow consumer is not silence":       {events: []string{token}, emitting: time.Hour, want: time.Second + time.Hour + timeout},
		"pacing is not silence":                {events: []string{token, token}, pace: time.Hour, want: 2*time.Second + time.Hour + timeout},
		"after a finish, a short unpaced wait": {events: []string{token, finish}, pace: time.Hour, want: 2*time.Second + usageTimeout},
		"after [DONE], a shorter one":          {events: []string{token, done}, pace: time.Hour, want: 2*time.Second + drainTimeout},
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
				timer := time.AfterFunc(timeout, func() { engine.CloseWithError(errStalled) })
				readReply(
					&stallReader{body: body, timer: timer, timeout: timeout},
					func() time.Duration { return c.pace },
					func(events.Delta) { time.Sleep(c.emitting) },
				)
				require.Equal(t, c.want, time.Since(started))
			})
		})
	}
}
