package fold

import (
	"respool/events"
	"respool/internal/foldversion"
)

// An outcome is how an interrupted attempt went, as far as the retry policy cares.
type outcome int

const (
	// progressed is an attempt that made progress, and was then interrupted.
	progressed outcome = iota
	// noProgress is an attempt that was interrupted before it made any.
	noProgress
	// crashed is such an attempt that broke the connection. The request may be what crashes engines.
	crashed
	// workerLost is such an attempt whose worker died or was cut off, which is rarely the request's doing.
	workerLost
	// handedBack is an attempt that its worker gave back with no progress, as when the engine was down or busy.
	handedBack
	// handedBackAfterProgress is one that its worker gave back after it made progress, as in a pause or a shutdown.
	handedBackAfterProgress
)

// A retryPolicy counts a response's interrupted attempts, and says when to stop
// trying. An attempt that was handed back never counts against the response.
type retryPolicy struct {
	// interruptions counts over the response's whole life.
	interruptions int
	// withoutProgress counts the interruptions since an attempt last made progress, and crashes those of them that crashed.
	withoutProgress, crashes int
	// lostWorkers counts the attempts whose outcome was workerLost since one last made progress.
	lostWorkers int
	// handBacks counts the latest attempts in a row whose outcome was handedBack.
	handBacks int
}

// after returns the policy once one more attempt has had this outcome.
func (p retryPolicy) after(o outcome) retryPolicy {
	switch o {
	case progressed:
		p.interruptions++
		p.withoutProgress = 0
		p.crashes = 0
		p.lostWorkers = 0
		p.handBacks = 0
	case noProgress:
		p.interruptions++
		p.withoutProgress++
		p.handBacks = 0
	case crashed:
		p = p.after(noProgress)
		p.crashes++
	case workerLost:
		p.lostWorkers++
	case handedBack:
		p.handBacks++
	case handedBackAfterProgress:
		p.withoutProgress = 0
		p.crashes = 0
		p.lostWorkers = 0
		p.handBacks = 0
	}
	return p
}

// allowsRetry reports whether the response may have another attempt.
func (p retryPolicy) allowsRetry(rules *foldversion.Rules) bool {
	if rules.MaxInterruptions > 0 && p.interruptions >= rules.MaxInterruptions {
		return false
	}
	if rules.MaxCrashesWithoutProgress > 0 && p.crashes >= rules.MaxCrashesWithoutProgress && p.crashes == p.withoutProgress {
		return false
	}
	if rules.MaxLostWorkers > 0 && p.lostWorkers >= rules.MaxLostWorkers {
		return false
	}
	return p.withoutProgress < rules.MaxAttemptsWithoutProgress
}

// outcome classifies the current attempt, which has been interrupted.
func (f *Fold) outcome() outcome {
	released := f.run.closed == events.CloseReleased
	switch {
	case released && f.madeProgress():
		return handedBackAfterProgress
	case released:
		return handedBack
	case f.madeProgress():
		return progressed
	case f.run.closed == "" && f.rules.MaxLostWorkers > 0: // a lost worker sends no close
		return workerLost
	case f.lostConnection():
		return crashed
	}
	return noProgress
}

// madeProgress reports whether the next attempt would start from further on than the current one did.
func (f *Fold) madeProgress() bool {
	if !f.rules.MeasuresProgressByTranscript {
		return f.out.next > f.run.firstEvent
	}
	// Without an item, the output is dropped and begun afresh.
	return len(f.stepItems()) > 0 && f.said.Size() > f.earlier.transcriptSize
}

func (f *Fold) lostConnection() bool {
	switch f.run.closed {
	case events.CloseBroken:
		return true
	case events.CloseEOF:
		// If a body has no framing of its own, its end is all that shows of a broken connection.
		return f.verdict.Rule == RuleLost
	}
	return false
}
