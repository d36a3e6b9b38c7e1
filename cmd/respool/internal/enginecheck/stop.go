package enginecheck

import (
	"context"
	"fmt"
	"strings"

	"respool/events"
)

const (
	// stopLength is in characters. It is enough for a sequence to span tokens.
	stopLength = 4
	// stopsTried start at adjacent characters, so that some start inside a token.
	stopsTried = 4
)

// checkStopSequence takes stop sequences from the model's own answer, so it knows where each must end that answer.
func (b *battery) checkStopSequence(ctx context.Context) Result {
	prompt := b.question()
	whole := b.respondOnce(ctx, prompt)
	if result, ok := whole.unanswered(); ok {
		return result
	}
	var t tally
	for _, stop := range stopSequencesIn(whole) {
		prompt.Request.Stop = []string{stop}
		r := b.respond(ctx, prompt)
		if ctx.Err() != nil {
			break
		}
		t.add(fmt.Sprintf("stop %q", stop), judgeStop(r, whole, stop))
		if r.refused {
			result, _ := r.unanswered()
			return result
		}
	}
	if t.cuts.Tried == 0 {
		return untested("the model's answer is too short, or changes from one run to the next")
	}
	t.cuts.Possible = t.cuts.Tried
	return t.result("stop sequences end the answer where they begin")
}

// stopSequencesIn returns stretches near the start of the answer that occur nowhere earlier in the reply.
func stopSequencesIn(r *reply) []string {
	thought := joinText(r.itemsOf(events.Reasoning))
	answer := []rune(strings.TrimSpace(r.answer()))
	var stops []string
	for start := stopLength + 1; start+stopLength <= len(answer) && len(stops) < stopsTried; start++ {
		stop := string(answer[start : start+stopLength])
		earlier := thought + string(answer[:start+stopLength-1])
		if !strings.Contains(earlier, stop) {
			stops = append(stops, stop)
		}
	}
	return stops
}

func judgeStop(r, whole *reply, stop string) Result {
	if result, ok := r.unanswered(); ok {
		return result
	}
	before, _, _ := strings.Cut(whole.answer(), stop)
	got, want := strings.TrimSpace(r.answer()), strings.TrimSpace(before)
	switch {
	case strings.Contains(r.answer(), stop):
		return fails("the answer contains it: %s", quote(r.answer()))
	case !strings.HasPrefix(got, want) && !strings.HasPrefix(want, got):
		return untested("not counted, since the engine gave another answer")
	case got != want:
		return fails("the answer is %s, not %s", quote(got), quote(want))
	case r.status != events.Completed:
		return fails("the answer ends there, but is %s", r.status)
	case r.stopSequence != "" && r.stopSequence != stop:
		return fails("the response names %s as the sequence that ended it", quote(r.stopSequence))
	}
	return holds("ends there")
}
