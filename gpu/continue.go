package gpu

import (
	"context"

	"respool/events"
	"respool/internal/chatstream"
	"respool/internal/transcript"
)

// shortOutput is the most tokens that are generated again by choice. That way is
// exact on any engine, but its time grows with the output.
const shortOutput = 48

// triesOfAgain is how often in a row a short output is generated again. Whatever broke those requests may break the next.
const triesOfAgain = 2

const (
	otherEngine = "The answer was begun on another model or kind of engine, which this one cannot continue."
	noWayWorked = "The answer was interrupted. The engine could not continue it, and said something else when it began again."
)

// A generator runs a prompt, emits its deltas, and returns how it closed.
type generator func(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) (closed string)

// A way tries to go on from prompt.Resume.Transcript. If it cannot, it emits nothing and reports false.
type way func(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) (closed string, worked bool)

// startOrContinue generates a prompt's answer, or the rest of it by the first way that works.
func (g generation) startOrContinue(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) string {
	if prompt.Resume == nil {
		return g.generate(ctx, prompt, emit)
	}
	earlier := prompt.Resume.Transcript
	if !g.sameModel(earlier.Engine, earlier.Model, earlier.Format) {
		return g.cannotContinue(otherEngine, emit)
	}
	g.firstPrompt = &shownOnce{}
	ways := []way{g.continueFromIDs, g.continueFromText(mustSayMore), g.generateAgain}
	// A paused output is not generated again by choice, or frequent pauses would stop all progress.
	if prompt.Resume.Tokens <= shortOutput && earlier.Tries < triesOfAgain && !earlier.Paused {
		ways = []way{g.generateAgain, g.continueFromIDs, g.continueFromText(mustSayMore)}
	}
	// A prefill can make a model stop at once, above all if it ends on a marker. So such a stop is believed
	// only when no other way works, and only after an answer: never in a thought, or in raw text.
	// A pause is the exception: it may have come after the model's last token, and must not fail the response.
	if earlier.Paused || earlier.Format == "" && lastSegment(earlier).Kind == events.KindText {
		ways = append(ways, g.continueFromText(mayStopAtOnce))
	}
	for _, try := range ways {
		closed, worked := try(ctx, prompt, emit)
		if worked {
			return closed
		}
	}
	return g.cannotContinue(noWayWorked, emit)
}

// cannotContinue emits the reason as an error, which another engine may not meet, and returns how the attempt closes.
func (g generation) cannotContinue(reason string, emit func(events.Delta)) string {
	g.replies.noteCannotContinue()
	emit(chatstream.ErrorDelta(reason))
	return events.CloseEOF
}

// continueFirstVersion continues a response of the first fold version, which has
// no transcript, and whose fold adds up the usage of the attempts itself.
func (g generation) continueFirstVersion(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) string {
	if !g.sameModel(prompt.Resume.Engine, prompt.Resume.Model, prompt.Resume.Format) {
		return g.cannotContinue(otherEngine, emit)
	}
	return g.generate(ctx, prompt, emit)
}

// sameModel reports whether output was begun on the same model and kind of
// engine, and, if it was begun as raw text, in the same format.
func (g generation) sameModel(engine, model, format string) bool {
	return engine == g.model.Engine && model == g.model.SourceName() && (format == "" || format == g.format)
}

// generateAgain sends the first attempt's request, and drops the output while it repeats the transcript.
func (g generation) generateAgain(ctx context.Context, prompt *events.Prompt, emit func(events.Delta)) (string, bool) {
	earlier := prompt.Resume.Transcript
	s := seam{
		way: events.ContinueAgain, emit: emit, format: earlier.Format,
		matcher: transcript.NewMatcher(earlier.Segments), repeatedIDs: len(earlier.TokenIDs),
	}
	return s.join(ctx, func(ctx context.Context) string { return g.generate(ctx, withResume(prompt, nil), s.pass) })
}

// lastSegment returns where the output stopped. It is the zero Segment if there is no output.
func lastSegment(earlier *events.Transcript) events.Segment {
	if len(earlier.Segments) == 0 {
		return events.Segment{}
	}
	return earlier.Segments[len(earlier.Segments)-1]
}

func withResume(prompt *events.Prompt, resume *events.Resume) *events.Prompt {
	changed := *prompt
	changed.Resume = resume
	return &changed
}

// hasBudgetLeft reports whether the request allows more than this many tokens.
func hasBudgetLeft(prompt *events.Prompt, spent int) bool {
	budget := prompt.Request.MaxOutputTokens
	return budget == nil || spent < *budget
}
