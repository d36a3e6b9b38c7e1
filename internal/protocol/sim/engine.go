package sim

import (
	"slices"
	"time"

	"respool/events"
	"respool/internal/schedule"
)

// An engine is a worker's one engine. Each of its faults lasts until the time given.
type engine struct {
	kind string
	// A sick engine passes its probes, and answers every request with its sickness.
	sickUntil time.Duration
	sickness  sickness
	// A busy engine turns away all requests beyond the number that it takes.
	busyUntil  time.Duration
	takes      int
	retryAfter time.Duration
	// leaveAloneUntil is when the latest Retry-After runs out.
	leaveAloneUntil time.Duration
	// An engine that has crashed takes no connection.
	downUntil time.Duration
	serving   []*generation
}

type sickness int

const (
	answers500 sickness = iota
	answers404
	hangsUp
	sicknesses
)

func (n *engine) model() schedule.Model {
	return schedule.Model{Model: events.Model{Name: modelName, Engine: n.kind}, Format: rawFormat}
}

// kindAt returns the kind of engine in a place of the fleet. The first place of each kind is never sick.
func (s settings) kindAt(place int) string { return []string{"scripted", "other"}[place%s.Kinds] }

func sickenEngine(e *episode, lasts time.Duration) string {
	if len(e.workers) <= e.settings.Kinds {
		return "none, since each is the only one of its kind"
	}
	w := pick(e.dice, e.workers[e.settings.Kinds:]...)
	w.engine.sickUntil, w.engine.sickness = e.elapsed+lasts, sickness(e.IntN(int(sicknesses)))
	return w.name
}

func overloadEngine(e *episode, lasts time.Duration) string {
	w := pick(e.dice, e.workers...)
	w.engine.busyUntil, w.engine.takes, w.engine.retryAfter = e.elapsed+lasts, pick(e.dice, 0, 2), pick(e.dice, 0, time.Second)
	return w.name
}

// crashEngine breaks the connections of all that the engine is serving.
func (w *worker) crashEngine(downFor time.Duration) {
	w.engine.downUntil = w.e.elapsed + downFor
	for _, g := range slices.Clone(w.engine.serving) {
		w.e.afterIn(w.process, 0, func() { g.fail(events.CloseBroken, schedule.Failed) })
	}
}

// turnsAway ends a run whose request the engine does not serve, and reports whether it has.
func (g *generation) turnsAway(origin *events.Resume) bool {
	w := g.worker
	e, engine := w.e, &w.engine
	if e.elapsed < engine.leaveAloneUntil {
		e.fail(errTooSoon, "%s sent %s", w.name, g.job.ResponseID)
	}
	switch {
	case e.elapsed < engine.downUntil:
		g.fail(events.CloseReleased, schedule.Unreachable)
	case e.elapsed < engine.busyUntil && len(engine.serving) >= engine.takes:
		engine.leaveAloneUntil = e.elapsed + engine.retryAfter
		e.report.Activity["requests that a busy engine turned away"]++
		g.close(releasedFor(events.ReleasedBusy), schedule.Outcome{Kind: schedule.TurnedAway, RetryAfter: engine.retryAfter})
	case e.elapsed < engine.sickUntil && (!g.engineWasProven || !g.mayBeOnLastTry()):
		e.report.Activity["requests that a sick engine failed"]++
		g.failBy(engine.sickness)
	case origin != nil && kindOf(origin) != engine.kind:
		g.send(events.Delta{Kind: events.KindError, Problem: &events.Problem{Message: "It was begun on another kind of engine."}})
		g.fail(events.CloseEOF, schedule.Inconclusive)
	default:
		return false
	}
	return true
}

// mayBeOnLastTry reports whether the response has failed twice with no progress. It is then spared a failure
// by chance on an engine that looks healthy, which nothing could tell from that of a request that crashes engines.
func (g *generation) mayBeOnLastTry() bool {
	tickets := must(g.e.store.Tickets(background, []string{g.job.ResponseID}))
	return len(tickets) > 0 && tickets[0].Retry.Failures >= 2
}

func kindOf(resume *events.Resume) string {
	if resume.Transcript != nil {
		return resume.Transcript.Engine
	}
	return resume.Engine
}

func (g *generation) failBy(s sickness) {
	problem := events.Delta{Kind: events.KindError, Problem: &events.Problem{Message: "The engine is sick."}}
	switch s {
	case answers500:
		g.send(problem)
		g.fail(events.CloseEOF, schedule.Failed)
	case answers404:
		if !g.slot.RetriesSetUpFault() {
			problem.Kind = events.KindRefused
		}
		g.send(problem)
		g.fail(events.CloseEOF, schedule.SetUpFault)
	default:
		g.fail(events.CloseBroken, schedule.Failed)
	}
}
