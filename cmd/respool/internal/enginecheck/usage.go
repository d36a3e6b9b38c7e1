package enginecheck

import (
	"context"

	"respool/events"
)

// usageBudget is shorter than any model's answer to the long question.
const usageBudget = 8

// checkUsage uses a reply that its budget cuts, because the true number of its tokens is known.
func (b *battery) checkUsage(ctx context.Context) Result {
	r := b.respond(ctx, withBudget(b.longQuestion(), usageBudget))
	if result, ok := r.unanswered(); ok {
		return result
	}
	usage := r.usage
	switch {
	case usage.InputTokens == 0:
		return limited("the engine reports no usage, so respool counts one token for each chunk and none for the input")
	case usage.InputDetails.CachedTokens > usage.InputTokens:
		return fails("%d tokens are cached, of an input of %d", usage.InputDetails.CachedTokens, usage.InputTokens)
	case usage.OutputDetails.ReasoningTokens > usage.OutputTokens:
		return fails("%d tokens are reasoning, of an output of %d", usage.OutputDetails.ReasoningTokens, usage.OutputTokens)
	case r.status != events.Incomplete && usage.OutputTokens < usageBudget:
		return untested("the model stopped before the budget of %d", usageBudget)
	case usage.OutputTokens != usageBudget:
		return fails("a reply with a budget of %d is said to have %d tokens", usageBudget, usage.OutputTokens)
	}
	return holds("%d tokens in, and %d out for a budget of %d", usage.InputTokens, usage.OutputTokens, usageBudget)
}

// checkCount compares what the routes that count tokens would answer with what a generation reports.
func (b *battery) checkCount(ctx context.Context) Result {
	prompt := b.toolQuestion()
	if b.respondOnce(ctx, prompt).status == events.Failed {
		prompt = b.question()
	}
	r := b.respondOnce(ctx, prompt)
	if result, ok := r.unanswered(); ok {
		return result
	}
	prompt.FoldVersion = b.config.FoldVersion
	count := b.engine.Count(ctx, b.model, &prompt)
	switch {
	case count.Problem != nil:
		return untested("respool answers %d: %s", count.Problem.Status, clip(count.Problem.Message, maxProblem))
	case r.usage.InputTokens == 0:
		return untested("the engine reports no usage to compare the count with")
	case count.Tokens != r.usage.InputTokens:
		return fails("a prompt is counted as %d tokens, and then generated as %d", count.Tokens, r.usage.InputTokens)
	}
	return holds("a prompt is counted as the %d tokens that it is generated with", count.Tokens)
}
