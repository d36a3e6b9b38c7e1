package gpu

import (
	"context"
	"strings"

	"respool/events"
)

// maxPreamble is how many bytes of text a model may write before a call. More is taken for its answer.
const maxPreamble = 2 << 10

// runWithToolsAndFormat lets the model either call a tool or answer in the request's
// JSON format, on an engine where the format's grammar would forbid every call.
//
// It first asks without the format. If the model answers and does not call, that
// output is discarded, and it asks again with the format.
func (g generation) runWithToolsAndFormat(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) string {
	r := &prompt.Request
	mayCall := r.ToolChoice.Mode != events.ChooseRequired && len(r.CallableTools()) > 0
	if !g.kind.formatForbidsCalls || !r.Format.IsJSON() || !mayCall {
		return g.runSparingThought(ctx, prompt, emit)
	}
	free := g
	free.variant.withoutFormat = true
	// If the request breaks off undecided, its thought is dropped. The next attempt
	// might have to discard that request, and could then not go on from the thought.
	brokeOff, judgeCalls := false, keepingCalls()
	judge := func(d events.Delta) trialVerdict {
		brokeOff = d.Kind == events.KindError || d.Kind == events.KindClose
		return judgeCalls(d)
	}
	emitKept := func(d events.Delta) {
		// Text beside a call was not kept to the format, and clients parse every message as JSON.
		dropped := d.Kind == events.KindText || brokeOff && d.Kind.IsModelOutput()
		if !dropped {
			emit(d)
		}
	}
	closed, kept := runTrial(ctx, free.runSparingThought, prompt, judge, emitKept)
	if kept {
		return closed
	}
	return g.runSparingThought(ctx, prompt, emit)
}

// keepingCalls returns a judge that discards a request in which the model answers and calls no tool.
func keepingCalls() trialJudge {
	var text string
	return func(d events.Delta) trialVerdict {
		switch d.Kind {
		case events.KindCall, events.KindError, events.KindRefused:
			return keep
		case events.KindText:
			text = strings.TrimLeft(text+d.Text, " \t\r\n")
			if strings.HasPrefix(text, "{") || len(text) > maxPreamble {
				return discard
			}
		case events.KindFinish:
			// A budget that ran out in the thought would do so again.
			if d.Text == "length" && text == "" {
				return keep
			}
			return discard
		case events.KindClose:
			if d.Text == events.CloseDone {
				return discard
			}
		}
		return undecided
	}
}
