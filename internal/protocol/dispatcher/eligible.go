package dispatcher

import (
	"slices"
	"time"

	"respool/internal/schedule"
)

// This file says which engines a group's jobs may be given to.

const (
	// incapableGrace is how long jobs wait for an engine that can serve them, while only others of
	// their model are there. One of those then refuses them, so their clients learn why.
	incapableGrace = 5 * time.Second
	// restartTime is how long an engine that has gone down, or a worker that has fallen silent, is expected back.
	restartTime = 15 * time.Second
	// fewWaiting is the most jobs for which an engine that is out is used all the same. With so few,
	// its failures may be their own fault, and they should fail soon. More are spared until it is on trial.
	fewWaiting = 16
	// maxIsolation bounds how long a run with no output keeps others from starting, since it may hang until the engine's timeout.
	maxIsolation = 30 * time.Second
)

func (r *requirement) metBy(m *schedule.Model) bool {
	for _, need := range r.needs {
		if !m.Has(need) {
			return false
		}
	}
	if r.origin == (schedule.Origin{}) {
		return true
	}
	return r.origin.Kind == m.Engine && r.origin.Source == m.SourceName() && (r.origin.Format == "" || r.origin.Format == m.Format)
}

func (r *requirement) hasFailedOn(e *engine) bool { return slices.Contains(r.failedOn, e.ID) }

// A preference ranks an engine for a group. The jobs wait for the engines with the best, even while those are full.
type preference int

const (
	preferred preference = iota
	provenElsewhere
	// restarting is an engine that has just gone down. Waiting for it is better than failing again on the same one.
	restarting
	unproven
	// failedLast is the unproven engine of the latest failure.
	failedLast
	onTrial
	lastResort
	unusable
)

func (r *requirement) preferenceFor(e *engine, now time.Time) preference {
	isFresh := r.failedOn == nil && r.origin == (schedule.Origin{})
	// One failure on an engine that has served others since was probably chance.
	isForgiven := e.Proven && r.failures < 2
	// A stream whose last attempt made progress has all its tries, and its client is waiting.
	madeProgress := r.origin != (schedule.Origin{}) && r.failures == 0
	switch {
	case e.Health == schedule.Down && r.failedOn != nil && !madeProgress && now.Sub(e.lastUpAt) < restartTime:
		return restarting
	case e.Health == schedule.Down:
		return unusable
	case e.Health == schedule.Out:
		return lastResort
	case isFresh:
		return preferred
	case e.Health == schedule.OnTrial:
		return onTrial
	case e.Health == schedule.Up && (!r.hasFailedOn(e) || isForgiven):
		return preferred
	case e.Proven:
		return provenElsewhere
	case len(r.failedOn) > 0 && r.failedOn[len(r.failedOn)-1] == e.ID:
		return failedLast
	}
	return unproven
}

// enginesOf returns the engines that a group's jobs may be given to.
func (d *Dispatcher) enginesOf(g *group) []*engine {
	if g.enginesVersion == d.fleetVersion {
		return g.engines
	}
	g.enginesVersion, g.engines = d.fleetVersion, nil
	g.capable = d.capableEngines(g)
	best := lastResort
	for _, e := range g.capable {
		best = min(best, g.preferenceFor(e, d.now))
	}
	for _, e := range g.capable {
		if g.preferenceFor(e, d.now) == best {
			g.engines = append(g.engines, e)
		}
	}
	return g.engines
}

func (d *Dispatcher) capableEngines(g *group) []*engine {
	var all, capable []*engine
	for _, o := range g.pool.model.offers {
		all = append(all, o.engine)
		if g.metBy(o.model) {
			capable = append(capable, o.engine)
		}
	}
	if capable != nil || all == nil {
		g.incapableSince = time.Time{}
		return capable
	}
	if g.incapableSince.IsZero() {
		g.incapableSince = d.now
	}
	if d.now.Sub(g.incapableSince) < incapableGrace {
		return nil
	}
	return all
}

// hasAlternative reports whether a failure on this engine may be put down to the engine. That is
// so once for each engine, and for as long as an engine is known to be sick and another is not.
func (g *group) hasAlternative(e *engine) bool {
	isFirstTime := !g.hasFailedOn(e) && len(g.failedOn) < schedule.MaxFailedOn
	return slices.ContainsFunc(g.capable, func(other *engine) bool { return other != e && (isFirstTime || e.isSick() && !other.isSick()) })
}

func (e *engine) isSick() bool { return e.Health == schedule.Out || e.Health == schedule.OnTrial }

// mayStart reports whether one of a group's engines may start its next job now, if it has room.
// An engine that has just failed gets a job that has failed before only if it would otherwise be
// idle: other jobs show better whether the engine is at fault, and have more tries to spare.
func (d *Dispatcher) mayStart(g *group, e *engine, wouldIdle bool) bool {
	switch {
	case e.Health == schedule.Out && g.pool.model.waiting() > fewWaiting:
		return false
	case g.failures > 0 && !e.Proven && !wouldIdle:
		return false
	}
	return !slices.ContainsFunc(e.runs, func(r *run) bool { return d.mustStartApart(g, r) })
}

// mustStartApart keeps a response that may be what crashes engines from starting while another interrupted
// response has no output yet, and keeps other such suspects from starting until it has output itself.
// After its second failure nothing at all may start beside it, so that a third is its own.
// Its first output may be no progress yet, such as an opening marker, so suspects stay away after that too.
func (d *Dispatcher) mustStartApart(g *group, r *run) bool {
	if !r.job.interrupted() || d.now.Sub(r.placedAt) >= maxIsolation {
		return false
	}
	isOnLastTry := r.job.Retry.Suspected && r.job.Retry.Failures >= 2
	if r.stage == schedule.Starting {
		return g.suspected || isOnLastTry
	}
	return g.suspected && isOnLastTry
}
