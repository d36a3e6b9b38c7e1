package gpu

import (
	"context"
	"net/http"
	"strconv"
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

	// maxRetryAfter is the longest wait that an engine can ask for.
	maxRetryAfter = 5 * time.Minute
	// statusOverloaded is the status that Anthropic's API, and proxies that copy it, use for "busy".
	statusOverloaded = 529
)

func isBusyStatus(status int) bool {
	return status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable || status == statusOverloaded
}

// saysBusy reports whether the problem's status means that the engine has no room. A problem with a code is a refusal, whatever its status.
func saysBusy(problem *events.Problem) bool {
	return isBusyStatus(problem.EngineStatus) && problem.Code == ""
}

// parseRetryAfter returns the wait that a reply asks for, or zero if it asks for none that can be read.
func parseRetryAfter(header http.Header, now time.Time) time.Duration {
	bounded := func(seconds float64) time.Duration {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	if milliseconds, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil && milliseconds > 0 {
		return bounded(milliseconds / 1000)
	}
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return bounded(seconds)
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	// The date is by the engine's clock. If that differs from this one by more than a Date's rounding, the wait counts from the Date.
	if sent, err := http.ParseTime(header.Get("Date")); err == nil && now.Sub(sent).Abs() > 2*time.Second {
		now = sent
	}
	return min(max(date.Sub(now), 0), maxRetryAfter)
}

// noteRetryAfter keeps every Attempt's requests from the engine for this long.
func (e *Engine) noteRetryAfter(delay time.Duration) {
	until := time.Now().Add(delay)
	for {
		known := e.retryAt.Load()
		if known != nil && known.After(until) || e.retryAt.CompareAndSwap(known, &until) {
			return
		}
	}
}

// retryAfter returns what is left of the wait that the engine has asked for.
func (e *Engine) retryAfter() time.Duration {
	until := e.retryAt.Load()
	if until == nil {
		return 0
	}
	return max(time.Until(*until), 0)
}

// runWhenFree makes a request, and makes it again for as long as the engine is too busy
// to take it, up to the engine's timeout. So waiting costs the response no attempt.
// It is for an engine that says so in a message. An Attempt that gets a busy status ends instead.
func (g generation) runWhenFree(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) string {
	if g.kind.busy.message == "" {
		return g.run(ctx, prompt, emit)
	}
	began := time.Now()
	lastSeenBusy := began
	shouldWait := func(problem *events.Problem) bool {
		if g.replies != nil && saysBusy(problem) {
			return false
		}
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
