package gpu

import (
	"io"
	"time"
)

const (
	// pacingGrace is how long after its first delta an answer is read without pacing,
	// whatever the load, so that a quick answer is not delayed.
	pacingGrace = 10 * time.Millisecond
	// backlogRead is the size from which a read is assumed to have left more bytes waiting.
	backlogRead = 2 << 10
)

// A pacedReader applies read pacing, a load policy: it spaces the reads of an engine's
// stream, so that tokens gather in the socket and each read carries several. That delays
// a token by up to one interval, and saves system calls and frames.
//
// It never delays the first delta, a stream that has a backlog, or the end of a stream.
type pacedReader struct {
	body io.Reader
	// interval returns the least time between two reads, which the worker raises
	// with its load. Nil means no pacing.
	interval func() time.Duration

	// firstDeltaAt is zero until the first delta.
	firstDeltaAt time.Time
	// caughtUpAt is when the last read returned, or zero if that read left a backlog.
	caughtUpAt time.Time
}

func (r *pacedReader) Read(p []byte) (int, error) {
	time.Sleep(r.delay())
	n, err := r.body.Read(p)
	if n >= min(len(p), backlogRead) {
		r.caughtUpAt = time.Time{}
	} else {
		r.caughtUpAt = time.Now()
	}
	return n, err
}

// delay returns how long to wait before the next read.
func (r *pacedReader) delay() time.Duration {
	if r.interval == nil || r.firstDeltaAt.IsZero() || r.caughtUpAt.IsZero() {
		return 0
	}
	if r.caughtUpAt.Sub(r.firstDeltaAt) <= pacingGrace {
		return 0
	}
	return max(r.interval()-time.Since(r.caughtUpAt), 0)
}

// noteDelta records that the answer has begun.
func (r *pacedReader) noteDelta() {
	if r.firstDeltaAt.IsZero() {
		r.firstDeltaAt = time.Now()
	}
}

// stopPacing makes every later read immediate.
func (r *pacedReader) stopPacing() { r.interval = nil }
