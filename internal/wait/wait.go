// Package wait has what a loop needs to sleep, to be woken, and to stop when
// its context ends.
package wait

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

// A Signal wakes one waiter. Notifications that arrive while the waiter is busy count as one.
type Signal chan struct{}

// NewSignal returns a signal with no notification pending.
func NewSignal() Signal { return make(Signal, 1) }

// Notify wakes the waiter. It never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// UntilNextTick returns the time until the clock's next multiple of a period.
// Loops that wait this long wake together, which costs an idle process much
// less CPU than waking apart.
func UntilNextTick(period time.Duration) time.Duration {
	return period - time.Duration(time.Now().UnixNano())%period
}
