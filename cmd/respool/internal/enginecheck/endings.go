package enginecheck

import (
	"context"
	"fmt"
	"strings"

	"respool/events"
)

// claudeCodeBudget is the budget that Claude Code sends, whatever the model.
const claudeCodeBudget = 32000

// maxCheckedContext is the largest context that a prompt is made to overflow.
const maxCheckedContext = 1 << 20

func (b *battery) checkCutAnswer(ctx context.Context) Result {
	return b.cutAtEachBudget(ctx, b.shortIfEndless(ctx, b.question()))
}

func (b *battery) checkCutJSON(ctx context.Context) Result {
	return b.cutAtEachBudget(ctx, b.shortIfEndless(ctx, b.schemaQuestion()))
}

func (b *battery) checkCutCall(ctx context.Context) Result {
	prompt, found := b.promptThatCalls(ctx)
	if !found {
		return b.whyNoCall(ctx)
	}
	return b.cutAtEachBudget(ctx, prompt)
}

// cutAtEachBudget asks again with every budget that is too small for the whole reply.
func (b *battery) cutAtEachBudget(ctx context.Context, prompt events.Prompt) Result {
	whole := b.respondOnce(ctx, prompt)
	if result, ok := whole.unanswered(); ok {
		return result
	}
	budgets := below(min(whole.usage.OutputTokens, *prompt.Request.MaxOutputTokens))
	t := tally{cuts: Cuts{Possible: len(budgets)}}
	for _, budget := range spread(budgets, b.config.MaxCuts) {
		cut := b.respond(ctx, withBudget(prompt, budget))
		if ctx.Err() != nil {
			break
		}
		t.add(fmt.Sprintf("budget %d", budget), judgeBudgetCut(cut, whole, budget))
	}
	return t.result("budgets end incomplete")
}

func judgeBudgetCut(cut, whole *reply, budget int) Result {
	if result, ok := cut.unanswered(); ok {
		return limited("%s", result.Detail)
	}
	// An engine that is not repeatable may have given another, shorter answer, which is then rightly completed.
	sameAnswer := strings.HasPrefix(whole.text(), strings.TrimSpace(cut.text())) || isShortened(cut.text(), whole.text())
	switch {
	case cut.usage.OutputTokens > budget:
		return fails("%s with %d tokens, which is over the budget", cut.status, cut.usage.OutputTokens)
	case cut.status == events.Completed && (sameAnswer || cut.usage.OutputTokens == budget):
		return fails("completed, although the whole reply has %d tokens; it ends %s", whole.usage.OutputTokens, quoteEnd(cut.text()))
	case cut.status == events.Completed:
		return untested("not counted, since the engine gave another answer")
	}
	// Some engines close a cut call's JSON, so whole JSON does not show that the call is whole.
	wholeCalls := whole.calls()
	for i, call := range cut.calls() {
		isSameCall := i < len(wholeCalls) && wholeCalls[i].Status == events.Completed && call.Name == wholeCalls[i].Name
		if call.Status == events.Completed && isSameCall && isShortened(call.Arguments, wholeCalls[i].Arguments) {
			return fails("%s is completed, but the model was writing %s", describe(call), quote(wholeCalls[i].Arguments))
		}
	}
	return holds("incomplete")
}

// isShortened reports whether part is only the start of whole, perhaps with its strings and brackets closed.
func isShortened(part, whole string) bool {
	content := func(text string) string { return strings.TrimRight(strings.Join(strings.Fields(text), ""), `"]}`) }
	return content(part) != content(whole) && strings.HasPrefix(content(whole), content(part))
}

// checkLargeBudget sends a budget that is larger than the context, which some engines refuse.
func (b *battery) checkLargeBudget(ctx context.Context) Result {
	// A model that does not stop by itself would fill the context.
	if result, ok := b.respondOnce(ctx, b.question()).notCompleted(); ok {
		return result
	}
	budget := max(claudeCodeBudget, b.model.Context+1)
	r := b.respond(ctx, withBudget(b.question(), budget))
	if r.status != events.Completed {
		return limited("with a budget of %d the response is %s: %s", budget, r.status, clip(r.problem, maxProblem))
	}
	return holds("a budget of %d is served", budget)
}

// checkLongPrompt sends a prompt that cannot fit, which some engines cut without saying so.
func (b *battery) checkLongPrompt(ctx context.Context) Result {
	switch {
	case b.model.Context == 0:
		return untested("the engine does not report the size of its context")
	case b.model.Context > maxCheckedContext:
		return untested("the context of %d tokens is too large to fill", b.model.Context)
	}
	// No tokeniser joins words, so each is at least one token.
	words := b.model.Context + 100
	r := b.respond(ctx, withBudget(b.ask(strings.Repeat("a b ", words/2)), 4))
	if r.status != events.Failed {
		return fails("a prompt of %d words is answered in a context of %d tokens, so it was cut without notice", words, b.model.Context)
	}
	if !r.refused {
		return limited("a prompt that is too long gets a server error, not a 400: %s", clip(r.problem, maxProblem))
	}
	return holds("a prompt that is too long for the context of %d is a 400", b.model.Context)
}
