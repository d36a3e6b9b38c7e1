package fold

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/foldversion"
)

const testBudget = 100

func textDelta(text string) events.Delta { return events.Delta{Kind: events.KindText, Text: text} }

func usageDelta(output int) events.Delta {
	return events.Delta{Kind: events.KindUsage, Usage: &events.Usage{InputTokens: 7, OutputTokens: output, TotalTokens: 7 + output}}
}

func fragment(arguments string) events.Delta {
	return events.Delta{Kind: events.KindCall, Call: &events.CallHead{Name: "f"}, Text: arguments}
}

// playChunks folds up to count chunks, numbered from 1, and starts any attempt that is waiting.
func playChunks(f *Fold, count int, chunk func(n int) []events.Delta) {
	for n := 1; n <= count && !f.State().Status.Ended(); n++ {
		runAttempt(f, chunk(n)...)
	}
}

func TestAnEngineThatIgnoresTheBudgetIsCut(t *testing.T) {
	always := func(deltas ...events.Delta) func(int) []events.Delta {
		return func(int) []events.Delta { return deltas }
	}
	word, broken := textDelta("word "), events.Delta{Kind: events.KindClose, Text: events.CloseBroken}
	for name, c := range map[string]struct {
		chunk         func(n int) []events.Delta
		input, output int
	}{
		"text":               {always(word), 0, 170},
		"a thought":          {always(events.Delta{Kind: events.KindReasoning, Text: "word "}), 0, 170},
		"a call":             {always(fragment("word ")), 0, 170},
		"single letters":     {always(textDelta("a")), 0, 678},
		"long deltas":        {always(textDelta(strings.Repeat("word", 320))), 0, 120},
		"across failovers":   {always(word, word, broken), 0, 170},
		"stale usage":        {always(usageDelta(0), word), 7, 170},
		"token ids":          {always(events.Delta{Kind: events.KindText, Text: "a", TokenIDs: []int{1, 2}}), 0, 114},
		"ids that lack text": {always(events.Delta{Kind: events.KindText, TokenIDs: []int{1}}), 0, 113},
		"running usage":      {func(n int) []events.Delta { return []events.Delta{word, usageDelta(5 * n)} }, 7, 115},
		"after a finish":     {always(word, events.Delta{Kind: events.KindFinish, Text: "stop"}), 0, 170},
	} {
		t.Run(name, func(t *testing.T) {
			f := begin(t, Newest, &events.Request{MaxOutputTokens: new(testBudget)})
			playChunks(f, 1000, c.chunk)
			require.Equal(t, Verdict{Rule: RuleOverBudget, Status: events.Incomplete, Reason: events.ReasonMaxOutputTokens}, f.Verdict())
			usage := f.Response().Usage
			require.Equal(t, []int{c.input, c.output, c.input + c.output}, []int{usage.InputTokens, usage.OutputTokens, usage.TotalTokens})
		})
	}
}

func TestACutKeepsTheTextThatItCounts(t *testing.T) {
	f := begin(t, Newest, &events.Request{MaxOutputTokens: new(testBudget)})
	playChunks(f, 1000, func(int) []events.Delta { return []events.Delta{{Kind: events.KindText, Text: "word ", RunsOn: true}} })
	require.Equal(t, strings.Repeat("word ", f.Response().Usage.OutputTokens), f.Response().Output[0].Content[0].Text)
}

func TestAnHonestEngineIsNotCut(t *testing.T) {
	textless := events.Delta{Kind: events.KindText, TokenIDs: make([]int, 90)}
	for name, c := range map[string]struct {
		version, chunks int
		chunk           func(n int) []events.Delta
	}{
		"text split into letters": {Newest, 6 * testBudget, func(int) []events.Delta { return []events.Delta{textDelta("é")} }},
		"a slight overshoot": {Newest, testBudget + 10, func(n int) []events.Delta {
			return []events.Delta{textDelta("word "), usageDelta(n)}
		}},
		"many deltas for each counted token": {Newest, testBudget, func(n int) []events.Delta {
			return []events.Delta{textDelta("word"), textDelta("word"), textDelta("word"), usageDelta(n)}
		}},
		"long tokens":      {Newest, testBudget, func(int) []events.Delta { return []events.Delta{textDelta(strings.Repeat("-", 128))} }},
		"all in one delta": {Newest, 1, func(int) []events.Delta { return []events.Delta{textDelta(strings.Repeat("-", 1<<20))} }},
		"arguments repeated in each fragment": {Newest, testBudget, func(n int) []events.Delta {
			return []events.Delta{fragment(`{"a":"` + strings.Repeat("0123456789", n))}
		}},
		"tokens with no text that are generated again": {Newest, 3, func(int) []events.Delta {
			return []events.Delta{textDelta("a"), textless, {Kind: events.KindLost}}
		}},
		"any engine, in the first version": {foldversion.First, 1000, func(int) []events.Delta { return []events.Delta{textDelta("word ")} }},
	} {
		t.Run(name, func(t *testing.T) {
			f := begin(t, c.version, &events.Request{MaxOutputTokens: new(testBudget)})
			playChunks(f, c.chunks, c.chunk)
			runAttempt(f, events.Delta{Kind: events.KindFinish, Text: "length"}, events.Delta{Kind: events.KindClose, Text: events.CloseDone})
			require.Equal(t, RuleLength, f.Verdict().Rule)
		})
	}
}
