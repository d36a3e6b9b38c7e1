package fold

import (
	"slices"

	"respool/events"
)

// Evidence is everything that the status rule looks at.
type Evidence struct {
	// Cancelled: a cancel was ordered before the end.
	Cancelled bool
	// Abandoned: the projector gave the response up.
	Abandoned bool
	// Refused: the engine turned the request down.
	Refused bool
	// Errored: the engine sent an error.
	Errored bool
	// Finishes are the engine's finish reasons, verbatim.
	Finishes []string
	// Done: the engine sent [DONE].
	Done         bool
	StrictFinish bool
	BudgetSpent  bool
	// ShortCall: the arguments of a call that is still open stop short.
	ShortCall bool
}

// A Rule names the line of the status rule that matched. The names are stored.
type Rule string

// The lines of the status rule, in order.
const (
	RuleCancelled     Rule = "cancelled"
	RuleAbandoned     Rule = "abandoned"
	RuleRefused       Rule = "refused"
	RuleEngineError   Rule = "engine_error"
	RuleLost          Rule = "lost"
	RuleNoFinish      Rule = "no_finish"
	RuleContentFilter Rule = "content_filter"
	RuleLength        Rule = "length"
	RuleBudgetSpent   Rule = "budget_spent"
	RuleCutCall       Rule = "cut_call"
	RuleShortCall     Rule = "short_call"
	RuleFinished      Rule = "finished"
)

// A Verdict is how a generation ended.
type Verdict struct {
	Rule   Rule
	Status events.Status
	// Reason says why the status is incomplete, when that is known.
	Reason string
	// Interrupted marks a failure that another attempt may avoid.
	Interrupted bool
}

// Decide is the status rule: the outcome is the first line that matches.
func Decide(e Evidence) Verdict {
	said := func(reason string) bool { return slices.Contains(e.Finishes, reason) }
	silent := len(e.Finishes) == 0
	interrupted := func(rule Rule) Verdict { return Verdict{Rule: rule, Status: events.Failed, Interrupted: true} }
	incomplete := func(rule Rule, reason string) Verdict {
		return Verdict{Rule: rule, Status: events.Incomplete, Reason: reason}
	}
	switch {
	case e.Cancelled:
		return Verdict{Rule: RuleCancelled, Status: events.Cancelled}
	case e.Abandoned:
		return Verdict{Rule: RuleAbandoned, Status: events.Failed}
	case e.Refused:
		return Verdict{Rule: RuleRefused, Status: events.Failed}
	case e.Errored || said("abort") || said("error"):
		return interrupted(RuleEngineError)
	case silent && !e.Done:
		return interrupted(RuleLost)
	case silent && e.StrictFinish:
		return interrupted(RuleNoFinish)
	case said("content_filter"):
		return incomplete(RuleContentFilter, events.ReasonContentFilter)
	case said("length") || said("repetition"):
		return incomplete(RuleLength, events.ReasonMaxOutputTokens)
	case e.BudgetSpent && (silent || e.ShortCall):
		return incomplete(RuleBudgetSpent, events.ReasonMaxOutputTokens)
	case silent && e.ShortCall:
		return interrupted(RuleCutCall)
	case e.ShortCall:
		return incomplete(RuleShortCall, "")
	}
	return Verdict{Rule: RuleFinished, Status: events.Completed}
}
