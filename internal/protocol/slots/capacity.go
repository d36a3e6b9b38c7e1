package slots

import (
	"cmp"
	"time"

	"respool/internal/schedule"
)

const (
	// firstBusyPause and maxBusyPause bound the pause of an engine that does not say how long to wait.
	firstBusyPause = 100 * time.Millisecond
	maxBusyPause   = 2 * time.Second

	// A request above the ceiling may cost another pause, in which slots stand empty.
	// So the first one waits for this many times the last pause, and each further one twice as long.
	pausesPerRaise    = 10
	maxRaiseDoublings = 3
	maxRaiseDelay     = 5 * time.Minute
)

// capacity is how many requests an engine really takes, as learnt from those that it turns away.
// The zero value takes all that the engine offers.
//
// A request that is turned away pauses the engine, and sets the limit to the number that it
// was serving. If that is none, the limit starts at one and grows by one with each success,
// which doubles it in each round. Otherwise that number is a ceiling. After a wait the limit is
// raised by one, and it grows further only once the engine has served that many at once.
type capacity struct {
	// limit is zero if there is none.
	limit  int
	reason string

	pausedUntil time.Time
	// backoff is the latest pause that the worker chose. A success clears it.
	backoff time.Duration

	// ceiling is how many the engine was serving when it last turned one away.
	ceiling int
	// raiseAt is zero unless the limit is kept at the ceiling. From then on it is one more.
	raiseAt time.Time
	// failedRaises counts how often in a row the engine has confirmed its ceiling.
	failedRaises int

	// round rises when a request of the current round is turned away, so that a burst counts once.
	round int
	// inFlight counts the requests that the engine has now, and ended all that it has had and not turned away.
	inFlight, ended int
}

// A request has the state of the capacity at the time when it was sent. Its inFlight includes itself.
type request struct{ round, inFlight, ended int }

func (c *capacity) isPaused(now time.Time) bool { return now.Before(c.pausedUntil) }

// limitAt returns zero if there is no limit.
func (c *capacity) limitAt(now time.Time) int {
	if !c.raiseAt.IsZero() && !now.Before(c.raiseAt) {
		return c.limit + 1
	}
	return c.limit
}

func (c *capacity) slots(now time.Time, offered int) int {
	return min(cmp.Or(c.limitAt(now), offered), offered)
}

// admit returns nil if no request may be sent now.
func (c *capacity) admit(now time.Time) *request {
	limit := c.limitAt(now)
	if c.isPaused(now) || limit > 0 && c.inFlight >= limit {
		return nil
	}
	c.inFlight++
	return &request{round: c.round, inFlight: c.inFlight, ended: c.ended}
}

func (c *capacity) noteEnd() {
	c.inFlight--
	c.ended++
}

func (c *capacity) noteServed(r *request, offered int) {
	// A request from before the last refusal does not show that the engine has room again.
	if c.limit == 0 || r.round != c.round {
		return
	}
	c.backoff = 0
	isAtCeiling := !c.raiseAt.IsZero()
	if isAtCeiling && r.inFlight <= c.limit {
		return
	}
	c.raiseAt = time.Time{}
	c.limit = max(c.limit, r.inFlight) + 1
	if c.limit >= offered {
		c.limit, c.ceiling, c.failedRaises = 0, 0, 0
	}
}

func (c *capacity) noteTurnedAway(now time.Time, r *request, outcome schedule.Outcome) {
	c.inFlight--
	// The engine may have been serving any request that overlapped this one. Those that it
	// turns away too lower the count in their turn, so the last of a burst has it right.
	served := c.inFlight + c.ended - r.ended
	if r.round == c.round {
		c.beginRound(now, served)
	}
	c.reason = cmp.Or(outcome.Reason, c.reason)
	pause := cmp.Or(outcome.RetryAfter, c.backoff, firstBusyPause)
	c.pausedUntil = later(c.pausedUntil, now.Add(pause))

	c.ceiling = min(served, cmp.Or(c.limit, served))
	c.limit = max(c.ceiling, 1)
	if served == 0 {
		c.raiseAt = time.Time{}
		return
	}
	delay := min(pausesPerRaise*pause<<min(c.failedRaises, maxRaiseDoublings), maxRaiseDelay)
	c.raiseAt = later(c.raiseAt, c.pausedUntil.Add(delay))
}

func (c *capacity) beginRound(now time.Time, served int) {
	c.round++
	c.backoff = min(max(2*c.backoff, firstBusyPause), maxBusyPause)
	c.limit, c.raiseAt = c.limitAt(now), time.Time{}
	if c.ceiling > 0 && served >= c.ceiling {
		c.failedRaises++
	} else {
		c.failedRaises = 0
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
