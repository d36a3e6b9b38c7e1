package child

import (
	"context"
	"time"
)

const (
	firstDelay = 100 * time.Millisecond
	lastDelay  = 10 * time.Second
	// A program that lasted this long is not in a crash loop.
	stableAfter = time.Minute
)

// Backoff paces the restarts of one program. The zero value is ready.
type Backoff struct {
	delay   time.Duration
	resumed time.Time
}

// Wait pauses before a restart, for longer each time that failures follow
// closely. It returns false if ctx has ended.
func (b *Backoff) Wait(ctx context.Context) bool {
	select {
	case <-ctx.Done():
	case <-time.After(b.next(time.Now())):
	}
	return ctx.Err() == nil
}

func (b *Backoff) next(now time.Time) time.Duration {
	if now.Sub(b.resumed) > stableAfter {
		b.delay = 0
	}
	b.delay = min(max(2*b.delay, firstDelay), lastDelay)
	b.resumed = now.Add(b.delay)
	return b.delay
}
