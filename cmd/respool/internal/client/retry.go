package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"respool/internal/wait"
)

const (
	firstDelay = 100 * time.Millisecond
	lastDelay  = 5 * time.Second
)

var errGaveUp = errors.New("gave up")

// A setback is a failure that another try may not meet.
type setback struct {
	error
	// wait is the least that the server asked to be left alone for.
	wait time.Duration
}

// An outage is a run of setbacks.
type outage struct {
	// since is zero while the server answers.
	since time.Time
	// told is the last setback that the user heard of.
	told string
	// delay starts over only with progress, so that a server which answers and
	// then hangs up is not hammered.
	delay time.Duration
}

// persist repeats a try for as long as it meets setbacks, up to RetryFor in a row.
func (c *connection) persist(ctx context.Context, try func() error) error {
	for o := &c.outage; ; {
		err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		failure, passing := errors.AsType[setback](err)
		if !passing {
			return err
		}
		if o.since.IsZero() {
			o.since = time.Now()
		}
		left := c.RetryFor - time.Since(o.since)
		if left <= 0 {
			return fmt.Errorf("%w on %s after %s (--retry-for): %w", errGaveUp, c.URL, c.RetryFor, failure.error)
		}
		if o.told != err.Error() {
			o.told = err.Error()
			c.note("%s; trying again", o.told)
		}
		o.delay = min(max(2*o.delay, firstDelay), lastDelay)
		// The jitter keeps a restarted server's clients from all coming back at once.
		if !wait.For(ctx, min(max(o.delay/2+rand.N(o.delay/2), failure.wait), left)) {
			return ctx.Err()
		}
	}
}

func (c *connection) recovered() {
	if !c.outage.since.IsZero() {
		c.note("reconnected")
	}
	c.outage = outage{delay: c.outage.delay}
}

func (c *connection) progressed() { c.outage.delay = 0 }
