// Package pause waits, for loops that must stop when their context ends.
package pause

import (
	"context"
	"time"
)

// For waits for d, and reports false if ctx ended first.
func For(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// A Bell wakes one waiter. Rings that come while it is busy count as one.
type Bell chan struct{}

// NewBell makes a bell.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// ToBeat is the time to the clock's next multiple of a period. Loops that wait
// for it wake together, which costs an idle process much less than waking apart.
func ToBeat(period time.Duration) time.Duration {
	return period - time.Duration(time.Now().UnixNano())%period
}
