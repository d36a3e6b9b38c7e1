package sim

import "time"

const (
	// longestPause is the longest that a hiccup freezes a process.
	longestPause = 1100 * time.Millisecond
	// reconnectTime is the longest that a client takes to connect again to a NATS that is up.
	reconnectTime = 350 * time.Millisecond
	// hiccupGap is the least time between two hiccups, so that they do not add up to a fault.
	hiccupGap = 4 * time.Second
)

// hiccups are too short to count as faults, and so excuse nothing: a response
// that meets only these must end as its script does, on its first attempt.
var hiccups = []struct {
	name   string
	inject func(e *episode)
}{
	{"pauses of one process for a second", func(e *episode) {
		pick(e.dice, e.processes()...).frozenUntil = e.elapsed + longestPause
	}},
	{"pauses of every process for a second", func(e *episode) {
		for _, p := range e.processes() {
			p.frozenUntil = e.elapsed + longestPause
		}
	}},
	{"reconnects of a worker or an executor", func(e *episode) {
		e.cutOff(pick(e.dice, e.hosts()...).process, reconnectTime)
	}},
	{"restarts of NATS that the projectors notice first", func(e *episode) {
		for _, p := range e.projectors {
			e.cutOff(p.process, reconnectTime)
		}
		for _, h := range e.hosts() {
			e.cutOff(h.process, longestPause)
		}
	}},
}

func (e *episode) scheduleHiccup() {
	e.after(e.upTo(time.Second), func() {
		hiccup := pick(e.dice, hiccups...)
		e.record("hiccup: %s", hiccup.name)
		e.report.Activity[hiccup.name]++
		hiccup.inject(e)
		e.after(hiccupGap, e.scheduleHiccup)
	})
}
