package writer

import (
	"slices"
	"time"
)

// A step is one part of a round.
type step int

const (
	pingBus step = iota
	renewLeases
	// drainInbox comes before the sweep, so that no worker is taken for silent while its frame waits here.
	drainInbox
	sweepResponses
	// applyControls is repeated until every control of the sweep is applied.
	applyControls
)

// controlsPerBatch is small because each control may load a whole log.
const controlsPerBatch = 256

// A round is the work that a tick starts: keeping the leases, and acting on timeouts.
type round struct {
	tickWaiting bool
	// steps are those that the current round has yet to start.
	steps []step
	// controls are those that the round's sweep found, and no batch has taken yet.
	controls []control
}

// TickInterval is how often the caller must call Tick.
func (w *Writer) TickInterval() time.Duration { return min(w.config.Lease/5, 500*time.Millisecond) }

// Tick asks for a round. Ticks that come before that round has begun count as one.
func (w *Writer) Tick() { w.round.tickWaiting = true }

// InRound reports whether a round is waiting to begin or has steps left.
func (w *Writer) InRound() bool { return w.round.tickWaiting || len(w.round.steps) > 0 }

// continueRound starts the next step.
func (w *Writer) continueRound() {
	if len(w.round.steps) == 0 {
		w.round.tickWaiting = false
		// With no response to time, one round for each renewal is enough.
		if len(w.running) == 0 && len(w.liveness.lastSeen) == 0 && !w.renewalDue() {
			return
		}
		w.round.steps = []step{pingBus, renewLeases, drainInbox, sweepResponses}
	}
	next := w.round.steps[0]
	w.round.steps = w.round.steps[1:]
	switch next {
	case pingBus:
		w.ask(pinging, Ping{})
	case renewLeases:
		if w.renewalDue() {
			w.ask(renewing, RenewLeases{Owner: w.config.Name, Lease: w.config.Lease, NewestFold: w.config.NewestFold})
		}
	case drainInbox:
		if w.inbox.len() > 0 {
			w.beginBatch(w.inbox.take(), nil)
		}
	case sweepResponses:
		w.ask(sweeping, Sweep{Partitions: w.Held(), QueueTimeout: w.config.QueueTimeout})
	case applyControls:
		count := min(len(w.round.controls), controlsPerBatch)
		controls := slices.Clone(w.round.controls[:count])
		w.scheduleControls(w.round.controls[count:])
		w.beginBatch(nil, controls)
	}
}

// scheduleControls makes these controls the rest of the round.
func (w *Writer) scheduleControls(controls []control) {
	w.round.controls = controls
	if len(controls) > 0 {
		w.round.steps = append(w.round.steps, applyControls)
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
