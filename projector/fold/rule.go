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
	// ClientInterrupted: the client interrupted the response.
	ClientInterrupted bool
	// Steered: a steer kept the model from beginning a further item.
	Steered bool
	// Refused: the engine turned the request down.
	Refused bool
	// Errored: the engine sent an error.
	Errored bool
	// Finishes are the engine's finish reasons, verbatim.
	Finishes []string
	// SaidFault, SaidFiltered and SaidCut: a finish reason means the same as error, content_filter or length.
	SaidFault, SaidFiltered, SaidCut bool
	// Done: the engine sent [DONE].
	Done         bool
	StrictFinish bool
	BudgetSpent  bool
	// OverBudget: the engine went on so far past the budget that the fold stopped it.
	OverBudget bool
	// ShortCall: the arguments of a call that is still open stop short.
	ShortCall bool
	// EngineParsedCalls: the engine sent a call, or said that it had. Its parser may have dropped or mended a cut one.
	EngineParsedCalls bool
	// Stopped: the fold found a stop sequence in the answer.
	Stopped bool
	// WarmUp: the request wanted no output, only that the engine read its prompt.
	WarmUp bool

	// UsedTools: the attempt was an executor's, and has no engine's stream.
	UsedTools bool
	// OutcomeUnknown: a call that is not safe to repeat may have been made, and has no result.
	OutcomeUnknown bool
	// ListingFailed: an MCP server's tools could not be listed.
	ListingFailed bool
	// ToolsToRetry: a listing or a call has no result yet, and is safe to try again.
	ToolsToRetry bool
	// OutOfTokens and OutOfCalls: the model had more to do, and a limit allows it no further step.
	OutOfTokens, OutOfCalls bool
	// Summarised: the output is a summary of the context. EmptySummary: it has no answer.
	Summarised, EmptySummary bool

	// The rest is looked for only in output that the model has finished.

	// ForbiddenCall: the model made calls, and tool_choice forbids them all.
	ForbiddenCall bool
	// InvalidCall: a call's arguments are JSON but no object, or break a strict tool's schema.
	InvalidCall bool
	// InvalidAnswer: the answer breaks the request's JSON format.
	InvalidAnswer bool
	// Unchecked: some JSON could not be checked against its schema. It decides nothing, and the audit warns of it.
	Unchecked bool
}

// A Rule names the line of the status rule that matched. The names are stored.
type Rule string

// The lines of the status rule, in order.
const (
	RuleCancelled         Rule = "cancelled"
	RuleAbandoned         Rule = "abandoned"
	RuleClientInterrupted Rule = "client_interrupted"
	RuleOutcomeUnknown    Rule = "outcome_unknown"
	RuleListingFailed     Rule = "listing_failed"
	RuleSteered           Rule = "steered"
	RuleRefused           Rule = "refused"
	RuleOutOfTokens       Rule = "out_of_tokens"
	RuleOutOfCalls        Rule = "out_of_calls"
	RuleToolsInterrupted  Rule = "tools_interrupted"
	RuleToolsFinished     Rule = "tools_finished"
	RuleEngineError       Rule = "engine_error"
	RuleOverBudget        Rule = "over_budget"
	RuleLost              Rule = "lost"
	RuleNoFinish          Rule = "no_finish"
	RuleWarmUp            Rule = "warm_up"
	RuleContentFilter     Rule = "content_filter"
	RuleLength            Rule = "length"
	RuleBudgetSpent       Rule = "budget_spent"
	RuleCutCall           Rule = "cut_call"
	RuleShortCall         Rule = "short_call"
	RuleForbiddenCall     Rule = "forbidden_call"
	RuleInvalidCall       Rule = "invalid_call"
	RuleInvalidAnswer     Rule = "invalid_answer"
	RuleStopSequence      Rule = "stop_sequence"
	RuleFinished          Rule = "finished"
	RuleCutSummary        Rule = "cut_summary"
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
// A summary that is not whole must not replace a history, so it fails the response.
func Decide(e Evidence) Verdict {
	verdict := firstMatch(e)
	wasCut := verdict.Status == events.Incomplete && !e.ClientInterrupted && !e.Steered
	if e.Summarised && (wasCut || verdict.Status == events.Completed && (e.EmptySummary || e.BudgetSpent)) {
		return Verdict{Rule: RuleCutSummary, Status: events.Failed}
	}
	return verdict
}

func firstMatch(e Evidence) Verdict {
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
	case e.ClientInterrupted:
		return incomplete(RuleClientInterrupted, events.ReasonInterrupted)
	case e.OutcomeUnknown:
		return Verdict{Rule: RuleOutcomeUnknown, Status: events.Failed}
	case e.ListingFailed:
		return Verdict{Rule: RuleListingFailed, Status: events.Failed}
	case e.Steered:
		return incomplete(RuleSteered, events.ReasonSteered)
	case e.Refused:
		return Verdict{Rule: RuleRefused, Status: events.Failed}
	case e.OutOfTokens:
		return incomplete(RuleOutOfTokens, events.ReasonMaxOutputTokens)
	case e.OutOfCalls:
		return incomplete(RuleOutOfCalls, events.ReasonMaxToolCalls)
	case e.ToolsToRetry:
		return interrupted(RuleToolsInterrupted)
	case e.UsedTools:
		return Verdict{Rule: RuleToolsFinished, Status: events.Completed}
	case e.Errored || said("abort") || said("error") || e.SaidFault:
		return interrupted(RuleEngineError)
	case e.Stopped:
		// The answer ended before the stream did, so how the stream ended does not matter.
	case e.OverBudget && e.WarmUp:
		return Verdict{Rule: RuleWarmUp, Status: events.Completed}
	case e.OverBudget:
		return incomplete(RuleOverBudget, events.ReasonMaxOutputTokens)
	case silent && !e.Done:
		return interrupted(RuleLost)
	case silent && e.StrictFinish:
		return interrupted(RuleNoFinish)
	case e.WarmUp:
		return Verdict{Rule: RuleWarmUp, Status: events.Completed}
	case said("content_filter") || e.SaidFiltered:
		return incomplete(RuleContentFilter, events.ReasonContentFilter)
	case said("length") || said("repetition") || e.SaidCut:
		return incomplete(RuleLength, events.ReasonMaxOutputTokens)
	case e.BudgetSpent && (silent || e.ShortCall || e.EngineParsedCalls):
		return incomplete(RuleBudgetSpent, events.ReasonMaxOutputTokens)
	case silent && e.ShortCall:
		return interrupted(RuleCutCall)
	}

	// The model has finished. What it wrote decides the rest.
	switch {
	case e.ShortCall:
		return incomplete(RuleShortCall, "")
	case e.ForbiddenCall:
		return Verdict{Rule: RuleForbiddenCall, Status: events.Failed}
	case e.InvalidCall:
		return Verdict{Rule: RuleInvalidCall, Status: events.Failed}
	case e.InvalidAnswer:
		return Verdict{Rule: RuleInvalidAnswer, Status: events.Failed}
	case e.Stopped:
		return Verdict{Rule: RuleStopSequence, Status: events.Completed}
	}
	return Verdict{Rule: RuleFinished, Status: events.Completed}
}
