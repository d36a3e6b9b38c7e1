package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v7"

	"respool/internal/wait"
)

var errGaveUp = errors.New("gave up")

// A retryableError is a failure that another try may not meet.
type retryableError struct {
	error
	// retryAfter is the least wait that the server asked for.
	retryAfter time.Duration
}

// An outage is an unbroken series of retryable errors. The zero value means that the server answers.
type outage struct {
	since time.Time
	// lastNote is the last error that the user was told of.
	lastNote string
}

// newRetryDelays returns the waits between tries: 50 to 100 ms at first, doubling up to 2.5
// to 5 s. The jitter keeps a restarted server's clients from all coming back at once.
func newRetryDelays() *backoff.ExponentialBackOff {
	return &backoff.ExponentialBackOff{
		InitialInterval:     75 * time.Millisecond,
		MaxInterval:         3750 * time.Millisecond,
		Multiplier:          2,
		RandomizationFactor: 1.0 / 3,
	}
}

// retry calls try until it returns anything but a retryableError, or one outage has lasted
// for RetryFor. One try may follow a stream for hours, so the limit is not on the total time.
func (c *connection) retry(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		failure, retryable := errors.AsType[retryableError](err)
		if !retryable {
			return err
		}
		if c.outage.since.IsZero() {
			c.outage.since = time.Now()
		}
		left := c.RetryFor - time.Since(c.outage.since)
		if left <= 0 {
			return fmt.Errorf("%w on %s after %s (--retry-for): %w", errGaveUp, c.URL, c.RetryFor, failure.error)
		}
		if c.outage.lastNote != err.Error() {
			c.outage.lastNote = err.Error()
			c.note("%s; trying again", err)
		}
		delay := max(c.delays.NextBackOff(), failure.retryAfter)
		if !wait.For(ctx, min(delay, left)) {
			return ctx.Err()
		}
	}
}

// endOutage records that the server has answered.
func (c *connection) endOutage() {
	if !c.outage.since.IsZero() {
		c.note("reconnected")
	}
	c.outage = outage{}
}
