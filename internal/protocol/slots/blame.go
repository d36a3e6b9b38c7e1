package slots

import "respool/internal/schedule"

// A Blame says whether a run's failure is put down to its engine. The run then closes
// as released, with events.ReleasedEngineFault, and costs its response no try.
type Blame int

// The verdicts.
const (
	// NotTheEngine leaves the run's close as it is.
	NotTheEngine Blame = iota
	// TheEngine is at fault.
	TheEngine
	// TheEngineIfUp is at fault if it passes a probe now. If it does not, this request may have crashed it.
	TheEngineIfUp
)

// RetriesSetUpFault reports whether another engine may not have a set-up fault of this one. The caller
// must then send it as an error, since a refusal ends the response. It may be called from any goroutine.
func (r *Run) RetriesSetUpFault() bool { return r.InPool || r.HasAlternative }

func (r *Run) blame(outcome schedule.Outcome) Blame {
	switch {
	case r.stage == schedule.Generating:
		return NotTheEngine
	case outcome.Kind == schedule.SetUpFault && r.HasAlternative:
		return TheEngine
	case outcome.Kind == schedule.Failed && r.HasAlternative && !r.engineWasProven:
		return TheEngineIfUp
	default:
		return NotTheEngine
	}
}
