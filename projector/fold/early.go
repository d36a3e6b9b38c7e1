package fold

import "respool/events"

// This file has the two ways in which a client ends a response early in order
// to go on from it. Both leave it incomplete, where a cancel leaves it cancelled.

// Heeds reports whether a delta of this kind would change anything. It is false for
// a steer that repeats one, and for a steer or an interrupt in a version that has neither.
func (f *Fold) Heeds(kind events.DeltaKind) bool {
	switch kind {
	case events.KindSteer:
		return f.rules.EndsEarly && !f.steerOrdered
	case events.KindInterrupt:
		return f.rules.EndsEarly
	}
	return true
}

// interrupt ends the response at once.
func (f *Fold) interrupt() {
	f.run.ClientInterrupted = true
	f.endAttempt()
}

// steer lets the open item finish, and ends the response when the model begins another.
func (f *Fold) steer() {
	f.steerOrdered = true
	if f.isIn(usingTools) || f.isIn(summarising) {
		return // the response ends after this step
	}
	if len(f.calls.all) > 0 {
		// These calls are owed their results, so the model's turn must be whole.
		return
	}
	f.out.full = true
	if len(f.out.open) == 0 {
		f.run.Steered = true
		f.endAttempt()
	}
}

// endIfSteered ends the response if the model has gone past the item that a steer let it finish.
func (f *Fold) endIfSteered() {
	if f.out.overflowed && !f.response.Status.Ended() {
		f.endAttempt()
	}
}
