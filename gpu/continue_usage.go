package gpu

import (
	"context"

	"respool/events"
	"respool/internal/transcript"
)

// recoveringUsage runs a generator, and makes up for a usage that does not reach the fold. If the stream breaks
// between its finish reason and its usage, a short output is generated once more. Otherwise the prompt is counted.
func (g generation) recoveringUsage(ctx context.Context, prompt *events.Prompt, emit func(events.Delta), generate generator) string {
	first := withResume(prompt, nil)
	if len(prompt.Request.Stop) > 0 && g.kind != unknownKind {
		// The fold may end the response at a stop sequence, long before the stream gets to its usage.
		g.countPrompt(ctx, first, emit)
	}
	watch := usageWatch{emit: emit, output: &transcript.Recorder{}}
	if prompt.Resume != nil {
		watch.output, watch.tokens = transcript.From(prompt.Resume.Transcript.Segments), prompt.Resume.Tokens
	}
	closed := generate(ctx, prompt, watch.pass)

	// An unknown engine may end every stream without usage or [DONE].
	broke := closed == events.CloseBroken || g.kind.endsWithDone && closed == events.CloseEOF
	if !broke || !watch.finished || watch.hasUsage {
		return closed
	}
	if watch.tokens <= shortOutput {
		g.repeatForUsage(ctx, first, watch.output.Segments(), watch.pass)
	}
	if !watch.hasUsage {
		g.countPrompt(ctx, first, emit)
	}
	return closed
}

// countPrompt emits the length of the prompt, if the engine can count it and the fold can use it.
func (g generation) countPrompt(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) {
	if !rulesOf(prompt).TakesPromptCount {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, usageTimeout)
	defer cancel()
	tokens, err := g.count(ctx, g.fit(ctx, prompt))
	if err == nil {
		emit(events.Delta{Kind: events.KindUsage, Text: events.PromptOnly, Usage: &events.Usage{InputTokens: tokens, TotalTokens: tokens}})
	}
}

// A usageWatch passes deltas on, and records the output while it is short.
type usageWatch struct {
	emit               func(events.Delta)
	output             *transcript.Recorder
	tokens             int
	finished, hasUsage bool
}

func (w *usageWatch) pass(d events.Delta) {
	switch {
	case d.Kind == events.KindFinish:
		w.finished = true
	case d.Kind == events.KindUsage:
		w.hasUsage = true
	case d.Kind.IsModelOutput() && w.tokens <= shortOutput:
		w.tokens++
		w.output.Add(&d)
	}
	w.emit(d)
}

// repeatForUsage emits the usage of another generation, if that has the very same output.
func (g generation) repeatForUsage(ctx context.Context, prompt *events.Prompt, output []events.Segment, emit func(events.Delta)) {
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	matcher := transcript.NewMatcher(output)
	g.generate(ctx, prompt, func(d events.Delta) {
		switch {
		case ctx.Err() != nil:
		case d.Kind == events.KindUsage && matcher.CaughtUp():
			emit(d)
		case d.Kind.IsModelOutput():
			fresh, same := matcher.Match(d)
			if !same || fresh != nil && (fresh.Text != "" || fresh.Call != nil) {
				abort()
			}
		}
	})
}
