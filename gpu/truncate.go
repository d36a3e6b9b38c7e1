package gpu

import (
	"context"
	"errors"
	"slices"
	"sort"

	"respool/events"
	"respool/internal/chatstream"
)

// runTruncating generates from as much of a prompt as the engine takes. Each time
// the engine refuses it as too long, the oldest turn is dropped, or the oldest
// sixteenth of the turns if there are many.
func (g generation) runTruncating(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) string {
	prompt = g.fit(ctx, prompt)
	for {
		cuts := cutPoints(prompt.Items)
		if len(cuts) == 0 {
			// Nothing more can be dropped, so a refusal goes to the client.
			return g.runWithToolsAndFormat(ctx, prompt, emit)
		}
		closed, kept := runTrial(ctx, g.runWithToolsAndFormat, prompt, discardingProblems(isOverflow), emit)
		if kept {
			return closed
		}
		prompt = dropBefore(prompt, cuts[len(cuts)/16])
	}
}

// fit drops as few of the oldest turns as leave room for the answer, by the
// engine's own count, and lowers the budget to that room. Without a count or a
// known context it changes nothing.
func (g generation) fit(ctx context.Context, prompt *events.Prompt) *events.Prompt {
	if !prompt.Request.Truncate || g.model.Context <= 0 {
		return prompt
	}
	budget := prompt.Request.MaxOutputTokens
	answerRoom := g.model.Context / 8
	if budget != nil {
		answerRoom = min(*budget, g.model.Context/2)
	}
	ctx, cancel := context.WithTimeout(ctx, g.engine.config.Timeout)
	defer cancel()

	// tokensAt is the prompt's length after each cut that the engine has counted.
	tokensAt := map[int]int{}
	fits := func(cut int) bool {
		tokens, err := g.count(ctx, dropBefore(prompt, cut))
		tokensAt[cut] = tokens
		if err != nil {
			// A prompt that cannot be counted is assumed to fit, unless the engine says otherwise.
			failure, answered := errors.AsType[*chatstream.StatusError](err)
			return !answered || !isOverflow(failure.Delta().Problem)
		}
		return tokens+answerRoom <= g.model.Context
	}
	cut := 0
	cuts := cutPoints(prompt.Items)
	if !fits(0) && len(cuts) > 0 {
		first := sort.Search(len(cuts), func(i int) bool { return fits(cuts[i]) })
		// If no cut fits, the last is all that is left to try.
		cut = cuts[min(first, len(cuts)-1)]
	}

	fitted := dropBefore(prompt, cut)
	// Some engines refuse a budget that does not fit in the context.
	tokens := tokensAt[cut]
	left := g.model.Context - tokens
	if tokens > 0 && budget != nil && left > 0 && left < *budget {
		fitted.Request.MaxOutputTokens = &left
	}
	return fitted
}

// cutPoints returns the indexes at which a prompt's history may start: each user's
// message that has something before it to drop, and no call waiting for its output.
func cutPoints(items []events.Item) []int {
	outputs, _ := events.PairCalls(items)
	var (
		cuts         []int
		hasDroppable bool
		// lastOutput is the index of the last output of any call seen so far.
		lastOutput = -1
	)
	for i, item := range items {
		if item.Role == events.User && hasDroppable && i > lastOutput {
			cuts = append(cuts, i)
		}
		if output, isCall := outputs[i]; isCall {
			lastOutput = max(lastOutput, output)
		}
		if !isInstruction(item) {
			hasDroppable = true
		}
	}
	return cuts
}

// dropBefore returns a copy of the prompt without the turns before a cut. System and
// developer messages stay.
func dropBefore(prompt *events.Prompt, cut int) *events.Prompt {
	instructions := slices.DeleteFunc(slices.Clone(prompt.Items[:cut]), func(item events.Item) bool { return !isInstruction(item) })
	shorter := *prompt
	shorter.Items = append(instructions, prompt.Items[cut:]...)
	return &shorter
}
