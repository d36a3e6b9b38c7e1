package gpu

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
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
