package gpu

import (
	"io"
	"time"
)

// A stallReader ends a reply that has made no progress for too long, however many bytes it sends meanwhile.
// Its timer runs only during a read, and breaks that read off.
type stallReader struct {
	body    io.Reader
	timer   *time.Timer
	timeout time.Duration
	// deadline is when the reply has stalled. It is zero from some progress until the next
	// read, because the time between is spent on pacing or on waiting for the projector.
	deadline time.Time
	// stalled is set once a read has been refused.
	stalled bool
}

func (r *stallReader) Read(p []byte) (int, error) {
	if r.deadline.IsZero() {
		r.deadline = time.Now().Add(r.timeout)
	}
	left := time.Until(r.deadline)
	// The timer alone would not do: in a flood of chunks, no read waits long enough for it to fire.
	if left <= 0 || r.stalled {
		r.stalled = true
		return 0, errStalled
	}
	r.timer.Reset(left)
	defer r.timer.Stop()
	return r.body.Read(p)
}

// noteProgress starts the timeout again.
func (r *stallReader) noteProgress() { r.deadline = time.Time{} }

// shorten lowers the timeout to limit, and starts it again.
func (r *stallReader) shorten(limit time.Duration) {
	r.timeout = min(r.timeout, limit)
	r.noteProgress()
}

// extend leaves time that was not the engine's out of the timeout.
func (r *stallReader) extend(waited time.Duration) {
	if !r.deadline.IsZero() {
		r.deadline = r.deadline.Add(waited)
	}
}

// giveUp makes every later read fail.
func (r *stallReader) giveUp() { r.stalled = true }
