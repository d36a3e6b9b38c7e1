package writer

import (
	"slices"
	"time"
)

// A step is one part of a round.
type step int

const (
	pingBus step = iota
	// renewLeases only looks for a free partition if no renewal is due.
	renewLeases
	// drainInbox comes before the next two steps, so that no worker is taken for silent while its frame waits here.
	// It also commits the deferred starts, so that the sweep finds their responses running.
	drainInbox
	findDeadWorkers
	sweepResponses
	// applyControls follows either of the two steps above, and is repeated until all its controls are applied.
	applyControls
)

// controlsPerBatch is small because each control may load a whole log.
const controlsPerBatch = 256

// A round is the work that a tick starts: keeping the leases, and acting on timeouts.
type round struct {
	tickWaiting bool
	// steps are those that the current round has yet to start.
	steps []step
	// controls are those that the round has found, and no batch has taken yet.
	controls []control
}

// TickInterval is how often the caller must call Tick.
func (w *Writer) TickInterval() time.Duration {
	return min(w.config.Lease/8, w.config.WorkerTimeout/8, 250*time.Millisecond)
}

// isDue reports whether something that recurs at an interval belongs to this tick. Ticks and queries are a little late by varying times.
func (w *Writer) isDue(last time.Time, interval time.Duration) bool {
	return w.now.Sub(last) >= interval-w.TickInterval()/2
}

// Tick asks for a round. Ticks that come before that round has begun count as one.
func (w *Writer) Tick() { w.round.tickWaiting = true }

// InRound reports whether a round is waiting to begin or has steps left.
func (w *Writer) InRound() bool { return w.round.tickWaiting || len(w.round.steps) > 0 }

// continueRound starts the next step.
func (w *Writer) continueRound() {
	if len(w.round.steps) == 0 {
		w.round.tickWaiting = false
		w.round.steps = []step{pingBus, renewLeases, drainInbox, findDeadWorkers, sweepResponses}
	}
	next := w.round.steps[0]
	w.round.steps = w.round.steps[1:]
	switch next {
	case pingBus:
		w.presence.absent = nil
		silent := w.silentWorkers()
		if len(silent) > 0 || w.renewalDue() || w.sweepDue() || w.leases.busDown {
			w.ping(silent)
		}
	case renewLeases:
		w.keepLeases()
	case drainInbox:
		if w.inbox.len() > 0 || len(w.deferredStarts) > 0 {
			w.beginBatch(&batch{}, append(w.inbox.take(), w.takeStarts(true)))
		}
	case findDeadWorkers:
		w.loseDeadWorkers()
	case sweepResponses:
		if w.sweepDue() {
			w.sweep()
		}
	case applyControls:
		count := min(len(w.round.controls), controlsPerBatch)
		controls := slices.Clone(w.round.controls[:count])
		w.scheduleControls(w.round.controls[count:])
		w.beginBatch(&batch{controls: controls}, nil)
	}
}

// scheduleControls makes these controls the next step of the round.
func (w *Writer) scheduleControls(controls []control) {
	w.round.controls = controls
	if len(controls) > 0 {
		w.round.steps = slices.Insert(w.round.steps, 0, applyControls)
	}
}

// abandonRound skips the steps that are left. The next tick starts again.
func (w *Writer) abandonRound() {
	w.round.steps, w.round.controls = nil, nil
}

// renewNext makes a renewal the next piece of work, whether or not one is due.
func (w *Writer) renewNext() {
	w.leases.renewedAt = time.Time{}
	w.round.steps = slices.Insert(w.round.steps, 0, renewLeases)
}
