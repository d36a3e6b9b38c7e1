package enginecheck

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"respool/events"
	"respool/gpu"
)

// longCuts is how many breaks of the long answer are tried.
const longCuts = 6

// driftDistance is how many bytes past a break the text must still agree with the unbroken run, for a later difference to be put
// down to rounding. An engine computes a token of the prompt and a token that it generates with different arithmetic.
const driftDistance = 16

// The ways that need no KindContinue delta.
const (
	// wayAfresh is a new start, after a break that came before any output.
	wayAfresh = "afresh"
	// wayFinished is no further attempt, after a break that came after the finish reason.
	wayFinished = "finished"
)

func (b *battery) checkContinuedAnswer(ctx context.Context) Result {
	return b.breakAfterChunks(ctx, b.shortIfEndless(ctx, b.question()), b.everyChunk)
}

func (b *battery) checkContinuedThought(ctx context.Context) Result {
	prompt, r := b.promptThatThinks(ctx)
	if r.status != events.Failed && !r.has(events.Reasoning) {
		return untested("the model did not think")
	}
	return b.breakAfterChunks(ctx, prompt, b.everyChunk)
}

func (b *battery) checkContinuedCall(ctx context.Context) Result {
	prompt, found := b.promptThatCalls(ctx)
	if !found {
		return b.whyNoCall(ctx)
	}
	return b.breakAfterChunks(ctx, prompt, b.everyChunk)
}

func (b *battery) checkContinuedJSON(ctx context.Context) Result {
	return b.breakAfterChunks(ctx, b.shortIfEndless(ctx, b.schemaQuestion()), b.everyChunk)
}

func (b *battery) checkContinuedLongAnswer(ctx context.Context) Result {
	r := b.respondOnce(ctx, b.longQuestion())
	if r.status != events.Failed && r.usage.OutputTokens <= shortOutput {
		return untested("the model stopped after %d tokens, and a long answer has over %d", r.usage.OutputTokens, shortOutput)
	}
	return b.breakAfterChunks(ctx, b.longQuestion(), b.lateChunks)
}

// A cutChooser returns the chunks to break after, counted from 1, and how many it could have chosen.
type cutChooser func(chunks []string, whole *reply) (chosen []int, possible int)

func (b *battery) everyChunk(chunks []string, _ *reply) ([]int, int) {
	cuts := below(len(chunks))
	return spread(cuts, b.config.MaxCuts), len(cuts)
}

// lateChunks chooses among the chunks of output that come after shortOutput tokens.
// Up to half of those chosen end in whitespace, which chat templates trim and tokenisers join.
func (b *battery) lateChunks(chunks []string, whole *reply) ([]int, int) {
	var numbers []int
	var texts []string
	for i, chunk := range chunks {
		text := outputOf(chunk)
		if text != "" {
			numbers, texts = append(numbers, i+1), append(texts, text)
		}
	}
	// A chunk may have several tokens.
	first := min(shortOutput*len(texts)/whole.usage.OutputTokens+1, len(texts))
	var afterSpace, others []int
	for i := first; i < len(texts); i++ {
		if strings.TrimRightFunc(texts[i], unicode.IsSpace) != texts[i] {
			afterSpace = append(afterSpace, numbers[i])
		} else {
			others = append(others, numbers[i])
		}
	}
	limit := min(longCuts, b.config.MaxCuts)
	chosen := spread(afterSpace, (limit+1)/2)
	chosen = slices.Concat(chosen, spread(others, limit-len(chosen)))
	slices.Sort(chosen)
	return chosen, len(texts) - first
}

// outputOf returns what the model generated in the chunks.
func outputOf(chunks ...string) string {
	var text strings.Builder
	gpu.ReadStream(strings.NewReader(strings.Join(chunks, "")), func(d events.Delta) {
		if d.Kind.IsModelOutput() {
			text.WriteString(d.Text)
		}
	})
	return text.String()
}

// breakAfterChunks breaks the engine's stream once in each run, and compares what respool makes of that with an unbroken run.
func (b *battery) breakAfterChunks(ctx context.Context, prompt events.Prompt, choose cutChooser) Result {
	// The engine's cache changes its rounding, so both of the runs that must agree come after one that fills it.
	if result, ok := b.respondOnce(ctx, prompt).unanswered(); ok {
		return result
	}
	whole := b.respond(ctx, prompt)
	unbroken := b.relay.Record(0)
	second := b.respond(ctx, prompt)
	if result, ok := second.unanswered(); ok {
		return result
	}
	if second.attempts > 1 {
		return limited("the engine broke its stream by itself, in a run that was to be unbroken")
	}
	if differs := difference(second, whole) + usageDifference(second, whole); differs != "" {
		return untested("two unbroken runs differ, so there is nothing to compare with: %s", differs)
	}

	chosen, possible := choose(unbroken.Chunks(), whole)
	wholeOutput := outputOf(unbroken.Chunks()...)
	t := tally{cuts: Cuts{Possible: possible, Ways: map[string]int{}}}
	for _, chunk := range chosen {
		recording := b.relay.Record(chunk)
		r := b.respond(ctx, prompt)
		if ctx.Err() != nil {
			break
		}
		verdict := judgeContinued(r, whole)
		if !recording.Broke() {
			verdict = untested("not counted, since the engine sent fewer chunks this time")
		} else if before := outputOf(recording.Chunks()[:chunk]...); !strings.HasPrefix(wholeOutput, before) {
			verdict = untested("not counted, since the engine said something else before the break: %s", textDifference(before, wholeOutput))
		}
		t.add(fmt.Sprintf("after chunk %d (%s)", chunk, wayOf(r)), verdict)
		if verdict.Outcome == Holds {
			t.cuts.Ways[wayOf(r)]++
		}
	}
	b.relay.Record(0)
	result := t.result("cuts exact")
	result.Detail += describeWays(t.cuts.Ways)
	return result
}

func judgeContinued(r, whole *reply) Result {
	if r.status == events.Failed {
		return limited("the response fails: %s", clip(r.problem, maxProblem))
	}
	items, usage := difference(r, whole), usageDifference(r, whole)
	switch {
	case items != "" && hasDrifted(r, whole):
		return limited("it goes on rightly, and then drifts: %s", items)
	case items != "":
		return fails("%s", items)
	case usage != "" && r.attempts == 1:
		return limited("the break lost the engine's usage, so respool estimates it: %s", usage)
	case usage != "":
		return fails("%s", usage)
	}
	return holds("exact")
}

// hasDrifted reports whether the text first differs well after the break, with some of both replies still to come.
func hasDrifted(r, whole *reply) bool {
	breakAt := 0
	for _, segment := range r.beforeBreak {
		breakAt += len(segment.Text)
	}
	got, want := r.text(), whole.text()
	same := commonPrefix(got, want)
	return same >= breakAt+driftDistance && same < min(len(got), len(want))
}

func wayOf(r *reply) string {
	switch {
	case r.way != "":
		return r.way
	case r.attempts == 1:
		return wayFinished
	case r.beforeBreak == nil:
		return wayAfresh
	}
	return "not continued"
}

func describeWays(ways map[string]int) string {
	var counts []string
	for _, way := range slices.Sorted(maps.Keys(ways)) {
		counts = append(counts, fmt.Sprintf("%s %d", way, ways[way]))
	}
	if len(counts) == 0 {
		return ""
	}
	return " (" + strings.Join(counts, ", ") + ")"
}
