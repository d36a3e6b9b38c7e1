package child

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"

	"respool/internal/wait"
)

const (
	firstDelay = 100 * time.Millisecond
	lastDelay  = 10 * time.Second
	// A program that lasted this long is not in a crash loop.
	stableAfter = time.Minute
)

// Backoff paces the restarts of one program. The zero value is ready.
type Backoff struct {
	delays      *backoff.ExponentialBackOff
	restartedAt time.Time
}

// Wait pauses before a restart, for twice as long each time that the program fails
// again soon. It returns false if ctx has ended.
func (b *Backoff) Wait(ctx context.Context) bool {
	wait.For(ctx, b.next(time.Now()))
	return ctx.Err() == nil
}

func (b *Backoff) next(now time.Time) time.Duration {
	if b.delays == nil || now.Sub(b.restartedAt) > stableAfter {
		b.delays = &backoff.ExponentialBackOff{InitialInterval: firstDelay, Multiplier: 2, MaxInterval: lastDelay}
	}
	delay := b.delays.NextBackOff()
	b.restartedAt = now.Add(delay)
	return delay
}
