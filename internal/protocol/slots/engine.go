package slots

import (
	"time"

	"respool/internal/schedule"
)

// An engine is what the worker knows of one.
type engine struct {
	id       string
	reserved int
	// models and offered, its slots, are from the last probe that it passed.
	models  []schedule.Model
	offered int

	// down is set by a failed probe, or by a run that could not reach it. Only the first sets failsProbes.
	down, failsProbes bool
	downReason        string
	health            health
	capacity          capacity

	// running counts its runs. Of those, generating have output, and background are background jobs.
	running, generating, background int
}

// ReasonStopping is why the engines of a worker that is stopping are down.
const ReasonStopping = "the worker is stopping"

// A Status is an engine's state at one time.
type Status struct {
	Health schedule.Health
	// Reason says why it is not up, or has fewer slots than it offers.
	Reason string
	Proven bool
	// Slots is schedule.Engine's, and Running counts the runs that it has.
	Slots, Running int
}

// Status returns the state of an engine.
func (s *State) Status(now time.Time, index int) Status {
	e := s.engines[index]
	status := Status{Health: schedule.Up, Proven: e.health.proven, Running: e.running}
	switch {
	case s.stopping:
		status.Health, status.Reason = schedule.Down, ReasonStopping
	case e.down:
		status.Health, status.Reason = schedule.Down, e.downReason
	case e.capacity.isPaused(now):
		status.Health, status.Reason = schedule.Busy, e.capacity.reason
	case e.health.isOut:
		status.Health, status.Reason = schedule.Out, e.health.reason
		if !now.Before(e.health.trialAt) {
			status.Health = schedule.OnTrial
		}
		status.Slots = min(e.generating+1, e.capacity.slots(now, e.offered))
	default:
		status.Slots = e.capacity.slots(now, e.offered)
		if status.Slots < e.offered {
			status.Reason = e.capacity.reason
		}
	}
	return status
}

func (e *engine) markDown(reason string) {
	e.down, e.downReason = true, reason
	e.health.proven = false
}

func (e *engine) noteOutcome(now time.Time, run *Run, outcome schedule.Outcome) {
	hasOutput := run.stage == schedule.Generating
	switch outcome.Kind {
	case schedule.Finished:
		e.health.noteFinish()
		if !hasOutput {
			e.capacity.noteServed(run.request, e.offered)
		}
	case schedule.Failed, schedule.SetUpFault:
		if hasOutput {
			e.health.noteBreak(now, run, outcome.Reason)
		} else {
			e.health.noteFailure(now, run, outcome.Reason)
		}
	case schedule.Unreachable:
		e.markDown(outcome.Reason)
		// This takes out an engine that passes its probes, and says that it is loading to every request.
		e.health.noteFailure(now, run, outcome.Reason)
	case schedule.TurnedAway, schedule.Inconclusive:
	}

	switch {
	case run.request == nil:
	case outcome.Kind == schedule.TurnedAway:
		e.capacity.noteTurnedAway(now, run.request, outcome)
	default:
		e.capacity.noteEnd()
	}
}
