package writer

import (
	"slices"
	"time"

	"respool/events"
)

// A runState is how a run relates to its response.
type runState int

const (
	// current: the run owns the response's attempt.
	current runState = iota
	// mayClaim: the attempt has no run yet.
	mayClaim
	// stale: another run owns the attempt, or the attempt has ended. Once
	// committed this never changes, so even a projector that has lost its lease may say it.
	stale
	// aheadOfWriter: the run has been told of commits that this writer's memory lacks.
	aheadOfWriter
)

func (r *response) stateOf(run *events.RunFrame) runState {
	state := r.fold.State()
	switch {
	case state.Status.Ended() || run.Attempt < state.Attempt:
		return stale
	case run.Attempt > state.Attempt:
		return aheadOfWriter
	case !state.Running && run.From == 0:
		return mayClaim
	case !state.Running:
		return aheadOfWriter
	case run.Run != state.Run:
		return stale
	case run.From > state.Next:
		return aheadOfWriter
	}
	return current
}

// applyRun folds those of a run's deltas that are new. Running is how many responses the writer is running.
func (r *response) applyRun(now time.Time, run *events.RunFrame, running int, endings *endingBudget) {
	r.pending = slices.Grow(r.pending, len(run.Deltas))
	if r.stateOf(run) == mayClaim && len(run.Deltas) > 0 && run.Deltas[0].Kind == events.KindStart {
		r.apply(now, &run.Deltas[0])
		r.owner = ownerOf(run.Deltas[0].Start, now)
	}
	if r.stateOf(run) != current {
		return
	}
	fresh := dropFolded(run, r.fold.State().Next)
	mergeText(fresh, running)
	for i := range fresh {
		delta := &fresh[i]
		// The attempt can end in the middle of a frame, as when the output passes a limit.
		if r.stateOf(run) != current || !followsStart(delta.Kind) {
			return
		}
		// A postponed close is not acknowledged, so its worker sends it again at once.
		if delta.Kind == events.KindClose {
			admitted := r.admitEnding(now, endings)
			if !admitted {
				return
			}
		}
		r.apply(now, delta)
	}
}

// dropFolded returns the deltas from number next on. A frame repeats the earlier
// ones whenever their acknowledgement was lost or is still on its way.
func dropFolded(run *events.RunFrame, next int) []events.Delta {
	repeated := min(next-run.From, len(run.Deltas))
	return run.Deltas[repeated:]
}

// followsStart reports whether a run may send this kind after its start. The
// fold does not count the other kinds, so one of them would shift the numbers of all that follow.
func followsStart(kind events.DeltaKind) bool {
	switch kind {
	case events.KindStart, events.KindClock, events.KindCancel, events.KindLost, events.KindAbandon, events.KindSteer, events.KindInterrupt:
		return false
	}
	return true
}

func (r *response) admitEnding(now time.Time, endings *endingBudget) bool {
	if r.endingArrivedAt.IsZero() {
		r.endingArrivedAt = now
	}
	return endings.admit(r.fold.OutputBytes(), now.Sub(r.endingArrivedAt))
}
