package gpu

import (
	"context"

	"respool/events"
	"respool/internal/transcript"
)

// maxTrialTokens is how much output a request may have and stay undecided.
const maxTrialTokens = 1 << 18

// A trialVerdict says what becomes of a request whose deltas have been buffered so far.
type trialVerdict int

const (
	undecided trialVerdict = iota
	keep
	discard
)

// A trialJudge is shown a request's deltas until it decides. If the stream ends
// first, it is shown a KindClose, and the request is kept unless it discards it then.
type trialJudge func(events.Delta) trialVerdict

// runTrial makes a request that another may have to replace. It emits nothing until
// the judge keeps the request, and breaks off one that the judge discards. A request that
// seems never to end is kept, since only the fold can end it, by the budget or by its limits.
func runTrial(
	ctx context.Context, generate generator, prompt *events.Prompt, judge trialJudge, emit func(events.Delta),
) (closed string, kept bool) {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	var buffered []events.Delta
	flush := func() {
		for _, d := range buffered {
			emit(d)
		}
		buffered = nil
	}

	verdict := undecided
	var meter transcript.Meter
	closed = generate(ctx, prompt, func(d events.Delta) {
		switch verdict {
		case keep:
			emit(d)
		case discard:
		case undecided:
			buffered = append(buffered, d)
			meter.Add(&d)
			verdict = judge(d)
			if verdict == undecided && (meter.Overran(prompt.Request.MaxOutputTokens) || meter.Tokens() > maxTrialTokens) {
				verdict = keep
			}
			if verdict == keep {
				flush()
			}
			if verdict == discard {
				abort()
			}
		}
	})
	if verdict == undecided {
		verdict = judge(events.Delta{Kind: events.KindClose, Text: closed})
	}
	if verdict == discard {
		return closed, false
	}
	flush()
	return closed, true
}

// discardingProblems returns a judge that discards a request if the engine reports
// a problem before any output, and canAvoid says that another request may not meet it.
func discardingProblems(canAvoid func(*events.Problem) bool) trialJudge {
	return func(d events.Delta) trialVerdict {
		switch {
		case d.Problem != nil && canAvoid(d.Problem):
			return discard
		case d.Kind == events.KindRaw:
			return undecided
		default:
			return keep
		}
	}
}
