package gpu

import (
	"io"
	"time"
)

// A stallReader lets a timer fire when the engine has been silent for too long.
// The timer runs only during a read, because the time between reads may be spent
// on pacing or on waiting for the projector.
//
// Before the first delta any byte ends a silence, since engines send heartbeats
// during a long prefill. After it only another delta does.
type stallReader struct {
	body    io.Reader
	timer   *time.Timer
	timeout time.Duration

	sawDelta bool
	// silent is the time spent in reads since the last delta.
	silent time.Duration
}

func (r *stallReader) Read(p []byte) (int, error) {
	started := time.Now()
	r.timer.Reset(r.timeout - r.silent)
	n, err := r.body.Read(p)
	r.timer.Stop()
	if r.sawDelta {
		r.silent += time.Since(started)
	}
	return n, err
}

// noteDelta ends the current silence.
func (r *stallReader) noteDelta() {
	r.sawDelta = true
	r.silent = 0
}

// shorten lowers the timeout to limit, and starts the silence again.
func (r *stallReader) shorten(limit time.Duration) {
	r.timeout = min(r.timeout, limit)
	r.silent = 0
}
