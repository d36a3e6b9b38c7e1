package slots

import (
	"slices"
	"time"
)

const (
	// failuresToGoOut counts different responses, so that one bad request cannot take an engine out.
	failuresToGoOut = 3
	firstTrialDelay = 500 * time.Millisecond
	maxTrialDelay   = 10 * time.Second
	// breaksToDistrust is how many streams in a row must break before output alone stops proving an engine.
	breaksToDistrust = 2
	// breakRoundsToGoOut is how many rounds of breaks show that an engine breaks every stream.
	breakRoundsToGoOut = 3
)

// health is what an engine's latest runs have shown. The zero value is up, and not proven.
type health struct {
	proven bool
	// failed are the ids of the responses that have failed with no output since the last success.
	failed []string
	// breaks counts the streams that broke after some output since one last finished.
	breaks int
	// breakRounds counts those of them that were first attempts, and began after the last one that it counted.
	// So one crash under many streams counts once, and so does one response that breaks again and again.
	breakRounds int

	// isOut lasts until a success. From trialAt on, the engine is on trial.
	isOut      bool
	trialAt    time.Time
	trialDelay time.Duration
	reason     string
}

func (h *health) noteOutput() {
	if h.breaksEveryStream() {
		return // only a finish shows that it has recovered
	}
	*h = health{proven: h.breaks < breaksToDistrust, breaks: h.breaks, breakRounds: h.breakRounds}
}

func (h *health) breaksEveryStream() bool { return h.breakRounds >= breakRoundsToGoOut }

func (h *health) noteFinish() { *h = health{proven: true} }

func (h *health) noteBreak(now time.Time, run *Run, reason string) {
	h.proven = false
	h.breaks++
	if run.Job.Attempt > 1 || run.breakRoundsBefore != h.breakRounds {
		return
	}
	h.breakRounds++
	switch {
	case !h.breaksEveryStream():
	case h.isOut:
		h.noteFailure(now, run, reason)
	default:
		h.reason = reason
		h.takeOut(now, firstTrialDelay)
	}
}

func (h *health) noteFailure(now time.Time, run *Run, reason string) {
	h.proven, h.reason = false, reason
	if h.isOut {
		// Other runs were assigned before the engine went out, or as a last resort. They do not put off its trial.
		if run.isTrial {
			h.takeOut(now, min(2*h.trialDelay, maxTrialDelay))
		}
		return
	}
	if !slices.Contains(h.failed, run.Job.ResponseID) {
		h.failed = append(h.failed, run.Job.ResponseID)
	}
	if len(h.failed) >= failuresToGoOut {
		h.takeOut(now, firstTrialDelay)
	}
}

func (h *health) takeOut(now time.Time, delay time.Duration) {
	h.isOut, h.trialDelay, h.trialAt = true, delay, now.Add(delay)
}
