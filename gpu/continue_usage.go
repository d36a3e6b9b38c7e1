package gpu

import (
	"context"

	"respool/events"
	"respool/internal/transcript"
)

// recoveringUsage runs a generator. If the stream breaks between its finish reason and its
// usage, and the output is short, it generates that output once more to learn the usage.
func (g generation) recoveringUsage(ctx context.Context, prompt *events.Prompt, emit func(events.Delta), generate generator) string {
	watch := usageWatch{emit: emit, output: &transcript.Recorder{}}
	if prompt.Resume != nil {
		watch.output, watch.tokens = transcript.From(prompt.Resume.Transcript.Segments), prompt.Resume.Tokens
	}
	closed := generate(ctx, prompt, watch.pass)

	// An unknown engine may end every stream without usage or [DONE].
	broke := closed == events.CloseBroken || g.kind.endsWithDone && closed == events.CloseEOF
	if broke && watch.finished && !watch.hasUsage && watch.tokens <= shortOutput && ctx.Err() == nil {
		g.repeatForUsage(ctx, withResume(prompt, nil), watch.output.Segments(), emit)
	}
	return closed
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
