package gpu

import (
	"context"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"

	"respool/events"
	"respool/internal/wait"
)

const (
	// busyGrace is how long an error that may mean "busy" is waited out while the engine does not confirm that it is.
	busyGrace      = 3 * time.Second
	firstBusyDelay = 50 * time.Millisecond
	maxBusyDelay   = time.Second
)

// runWhenFree makes a request, and makes it again for as long as the engine is too busy
// to take it, up to the engine's timeout. So waiting costs the response no attempt.
func (g generation) runWhenFree(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) string {
	if g.kind.busy.message == "" {
		return g.run(ctx, prompt, emit)
	}
	began := time.Now()
	lastSeenBusy := began
	shouldWait := func(problem *events.Problem) bool {
		if !strings.Contains(problem.Message, g.kind.busy.message) || time.Since(began) > g.engine.config.Timeout {
			return false
		}
		if g.isBusy(ctx) {
			lastSeenBusy = time.Now()
		}
		return time.Since(lastSeenBusy) < busyGrace
	}
	delays := backoff.ExponentialBackOff{InitialInterval: firstBusyDelay, Multiplier: 2, MaxInterval: maxBusyDelay}
	for {
		closed, kept := runTrial(ctx, g.run, prompt, discardingProblems(shouldWait), emit)
		if kept {
			return closed
		}
		if !wait.For(ctx, delays.NextBackOff()) {
			return events.CloseReleased
		}
	}
}

// isBusy reports whether the engine's busy message is known to mean that.
func (g generation) isBusy(ctx context.Context) bool {
	if g.kind.busy.statusRoute == "" {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	var status struct {
		Running int `json:"num_running"`
	}
	err := g.engine.call(ctx, g.kind.busy.statusRoute, nil, &status)
	return err == nil && status.Running > 0
}
