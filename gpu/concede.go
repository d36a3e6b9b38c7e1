package gpu

import (
	"bytes"
	"context"
	"regexp"
	"slices"
	"strconv"

	"respool/events"
)

// A variant says how a request differs from the one that is tried first.
type variant struct {
	withoutStop   bool
	withoutFormat bool

	// withoutEffort leaves the effort out altogether. withoutKwargs leaves it out of
	// chat_template_kwargs, and withoutEffortField leaves reasoning_effort out.
	withoutEffort, withoutKwargs, withoutEffortField bool
	// commonEffort sends "high" for "xhigh" and "low" for "minimal" in reasoning_effort.
	commonEffort bool
	// withoutStrict leaves the tools of a forced call as the client declared them.
	withoutStrict bool
	// withoutSeed leaves out the seed that respool draws.
	withoutSeed bool
	// shortCallIDs gives the calls in the history ids of nine letters or digits.
	shortCallIDs bool
	// withoutBudget leaves max_tokens out, and maxBudget, unless it is zero, lowers it.
	withoutBudget bool
	maxBudget     int
}

// The words by which an engine's refusal names what it did not take.
var (
	namesThinking = regexp.MustCompile(`(?i)thinking|reasoning`)
	namesKwargs   = regexp.MustCompile(`(?i)chat_template|kwargs|enable_thinking`)
	namesEffort   = regexp.MustCompile(`(?i)reasoning.(effort|value)|support (thinking|reasoning)|think value`)
	namesAnyField = regexp.MustCompile(`(?i)(unknown|unrecogni[sz]ed|unexpected|unsupported|extra|additional).(request )?` +
		`(field|param|argument|input|propert|key)`)
	namesGrammar = regexp.MustCompile(`(?i)strict|grammar|schema|structural.tag`)
	namesSeed    = regexp.MustCompile(`(?i)\bseed\b`)
	namesCallID  = regexp.MustCompile(`(?is)call.?ids?\b.*\b(9|nine)\b`)
	namesBudget  = regexp.MustCompile(`(?i)max_\w*tokens|requested|(output|completion) tokens (and|\+)|in the completion`)
	saysTooLarge = regexp.MustCompile(`(?i)too (large|big|high)|exceed|at most|less than|<=|range`)
	wholeNumber  = regexp.MustCompile(`\d+`)
)

// leastLimit is the lowest number in a refusal that is taken for the engine's limit on a budget.
const leastLimit = 256

// runConceding makes a request, and makes it again without whatever the engine refuses
// that the client can do without. The same refusals always lead to the same requests.
func (g generation) runConceding(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) string {
	for {
		next := g
		canConcede := func(problem *events.Problem) (found bool) {
			next, found = g.concede(prompt, problem)
			return found
		}
		closed, kept := runTrial(ctx, g.runWhenFree, prompt, discardingProblems(canConcede), emit)
		if kept {
			return closed
		}
		g = next
	}
}

// concede returns a generation whose request leaves out something that the problem names.
// It reports false if there is none. No concession is ever taken back, so they run out.
func (g generation) concede(prompt *events.Prompt, problem *events.Problem) (generation, bool) {
	if saysBusy(problem) {
		return g, false
	}
	says := func(words *regexp.Regexp) bool { return words.MatchString(problem.Message) }
	refused := g.newChatRequest(prompt)
	limit := statedLimit(refused.MaxTokens, problem)
	concessions := []struct {
		applies bool
		change  func(*variant)
	}{
		{budgetOverflows(refused.MaxTokens, problem), func(v *variant) { v.withoutBudget = true }},
		{limit > 0 && g.variant.maxBudget == 0, func(v *variant) { v.maxBudget = limit }},
		{says(namesSeed), func(v *variant) { v.withoutSeed = true }},
		{says(namesCallID), func(v *variant) { v.shortCallIDs = true }},
		{
			prompt.Request.EffortImplied && (says(namesThinking) || says(namesKwargs) || says(namesAnyField)),
			func(v *variant) { v.withoutEffort = true },
		},
		{says(namesEffort), func(v *variant) { v.commonEffort = true }},
		{says(namesEffort), func(v *variant) { v.withoutEffortField = true }},
		{says(namesKwargs), func(v *variant) { v.withoutKwargs = true }},
		{says(namesGrammar), func(v *variant) { v.withoutStrict = true }},
	}
	for _, concession := range concessions {
		if !concession.applies {
			continue
		}
		next := g
		concession.change(&next.variant)
		if !bytes.Equal(next.newChatRequest(prompt).encode(), refused.encode()) {
			return next, true
		}
	}
	return g, false
}

// budgetOverflows reports whether the engine says that the prompt and the budget together
// do not fit. The room that is left is then less than the budget, so it needs no budget.
func budgetOverflows(budget *int, problem *events.Problem) bool {
	if budget == nil || !isOverflow(problem) {
		return false
	}
	return namesBudget.MatchString(problem.Message) || slices.Contains(numbersIn(problem.Message), *budget)
}

// statedLimit returns the most tokens that the engine says it will generate, if that is less than the budget, or else zero.
func statedLimit(budget *int, problem *events.Problem) (limit int) {
	if budget == nil || isOverflow(problem) || !namesBudget.MatchString(problem.Message) || !saysTooLarge.MatchString(problem.Message) {
		return 0
	}
	for _, n := range numbersIn(problem.Message) {
		if n >= leastLimit && n < *budget {
			limit = max(limit, n)
		}
	}
	return limit
}

func numbersIn(text string) (numbers []int) {
	for _, digits := range wholeNumber.FindAllString(text, -1) {
		if n, err := strconv.Atoi(digits); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func isOverflow(problem *events.Problem) bool { return problem.Code == events.CodeContextLength }
