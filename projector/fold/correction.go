package fold

import (
	"slices"

	"respool/events"
)

// A Correction is a way in which an engine's finish reason did not tell how its
// generation ended.
type Correction string

// The corrections. The empty one means that the engine was right, or was
// stopped before it could finish.
const (
	// FinishMissing is a stream that ended on purpose and gave no reason.
	FinishMissing Correction = "missing"
	// CutHidden is a cut call, or a spent budget, reported as finished.
	CutHidden Correction = "cut_hidden"
	// CallAsStop is a call reported as a plain stop.
	CallAsStop Correction = "call_as_stop"
	// NoCall is tool_calls reported beside no call.
	NoCall Correction = "no_call"
)

// Correction compares the engine's finish reasons with the verdict, once the response has ended.
func (f *Fold) Correction() Correction {
	e, rule := f.run.Evidence, f.verdict.Rule
	called := slices.ContainsFunc(f.stepItems(), func(it *item) bool { return it.kind == events.KindCall })
	claimsCall := e.claimsCall()
	switch {
	case e.Cancelled || e.Abandoned || e.Refused || e.Errored || e.Stopped || e.OverBudget || rule == RuleLost:
	case e.ClientInterrupted || e.Steered || e.UsedTools:
	case len(e.Finishes) == 0:
		return FinishMissing
	case rule == RuleBudgetSpent || rule == RuleShortCall:
		return CutHidden
	case rule != RuleFinished:
	case claimsCall && !called:
		return NoCall
	// "stop" is right if the engine did not parse the call itself, or if tool_choice named the tool.
	case !claimsCall && f.run.parsedCall && called && f.request.ToolChoice.Name == "":
		return CallAsStop
	}
	return ""
}
