package writer

import (
	"slices"

	"respool/events"
	"respool/internal/schedule"
)

// foldDelta passes a delta to the fold, and keeps what the dispatcher needs to know for the next attempt.
func (r *response) foldDelta(delta *events.Delta) {
	// The fold itself ends an attempt after a stop sequence, and a further step may follow that.
	if !startsOrEndsAttempt(delta.Kind) && !r.fold.Stopped() {
		r.fold.Apply(delta)
		return
	}
	before := r.fold.State()
	r.fold.Apply(delta)
	after := r.fold.State()
	switch {
	case after.Running && !before.Running:
		r.engineID = delta.Start.EngineID
	case after.Step > before.Step:
		r.retry = &schedule.Retry{Attempt: after.Attempt, ForExecutor: after.ForExecutor, Yielded: true}
	case after.Attempt > before.Attempt && after.ForExecutor:
		r.retry = r.toolRetry()
	case after.Attempt > before.Attempt:
		r.retry = r.retryAfter(delta)
	}
}

// retryAfter describes the attempt that follows the one which this delta has ended.
func (r *response) retryAfter(last *events.Delta) *schedule.Retry {
	failures, handBacks := r.fold.AttemptsWithoutProgress(), r.fold.HandBacks()
	released := last.Kind == events.KindClose && last.Text == events.CloseReleased
	paused := released && last.Reason == events.ReleasedPaused
	next := &schedule.Retry{
		Attempt:  r.fold.State().Attempt,
		Yielded:  failures == 0 && (paused || released && last.Reason == events.ReleasedBusy),
		Failures: failures,
		Origin:   originOf(r.fold.Resume()),
	}
	if r.retry != nil && (failures > 0 || handBacks > 0) {
		// The attempt made no progress, so what was known before it still holds.
		next.Suspected, next.FailedOn = r.retry.Suspected, r.retry.FailedOn
	}
	switch {
	case last.Kind == events.KindLost || paused:
	case released:
		next.Delay = delayAfterHandBacks(handBacks)
	default:
		next.Delay = delayAfterFailures(failures)
		next.Suspected = failures > 0 && last.Text != events.CloseStalled
	}

	engineFailed := !released || last.Reason == events.ReleasedEngineFault
	if engineFailed && r.engineID != "" {
		others := slices.DeleteFunc(slices.Clone(next.FailedOn), func(id string) bool { return id == r.engineID })
		next.FailedOn = append(others[max(len(others)+1-schedule.MaxFailedOn, 0):], r.engineID)
	}
	return next
}

// toolRetry describes a further try of the tools' work. No executor is to blame when a server gives no answer.
func (r *response) toolRetry() *schedule.Retry {
	// The delay is doubled so that the few tries outlast a server's restart.
	delay := max(2*delayAfterFailures(r.fold.AttemptsWithoutProgress()), delayAfterHandBacks(r.fold.HandBacks()))
	return &schedule.Retry{Attempt: r.fold.State().Attempt, ForExecutor: true, Delay: delay}
}

func originOf(resume *events.Resume) schedule.Origin {
	switch {
	case resume == nil:
		return schedule.Origin{}
	case resume.Transcript != nil:
		return schedule.Origin{Kind: resume.Transcript.Engine, Source: resume.Transcript.Model, Format: resume.Transcript.Format}
	}
	return schedule.Origin{Kind: resume.Engine, Source: resume.Model, Format: resume.Format}
}
