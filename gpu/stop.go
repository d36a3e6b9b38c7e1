package gpu

import (
	"context"
	"strings"

	"respool/events"
)

// maxBufferedThought is how many bytes of a thought are kept from the client, to learn whether a stop sequence cuts it.
const maxBufferedThought = 512

// stopSequences returns those that the engine is to apply.
//
// An engine applies them to all that the model writes, but they are meant only for its answer. Where the fold
// applies them itself, the engine's help is still worth having: a stream that the fold ends has no exact usage.
func (g generation) stopSequences(prompt *events.Prompt) []string {
	r := &prompt.Request
	if len(r.Stop) == 0 || !rulesOf(prompt).AppliesStopSequences {
		return r.Stop
	}
	// A worker could not tell that one had cut a call, or a thought in raw text.
	mayCutUnseen := g.format != "" || len(r.CallableTools()) > 0
	if mayCutUnseen || g.kind.ignoresStop || g.variant.withoutStop {
		return nil
	}
	return r.Stop
}

// runSparingThought keeps the engine from applying a stop sequence to a thought. If the
// model's thought is long, or the output ends in it, it asks again without stop sequences.
func (g generation) runSparingThought(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) string {
	if len(g.stopSequences(prompt)) == 0 || !rulesOf(prompt).AppliesStopSequences {
		return g.runConceding(ctx, prompt, emit)
	}
	closed, kept := runTrial(ctx, g.runConceding, prompt, keepingAnswers(), emit)
	if kept {
		return closed
	}
	g.variant.withoutStop = true
	return g.runConceding(ctx, prompt, emit)
}

// keepingAnswers returns a judge that keeps a request once its answer has begun.
func keepingAnswers() trialJudge {
	thoughtBytes := 0
	return func(d events.Delta) trialVerdict {
		switch d.Kind {
		case events.KindCall, events.KindRefusal, events.KindError, events.KindRefused:
			return keep
		case events.KindText:
			if strings.TrimSpace(d.Text) != "" {
				return keep
			}
		case events.KindReasoning:
			thoughtBytes += len(d.Text)
			if thoughtBytes > maxBufferedThought {
				return discard
			}
		case events.KindFinish:
			if d.Text == "stop" {
				return discard
			}
			return keep
		}
		return undecided
	}
}
