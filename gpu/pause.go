package gpu

import (
	"context"
	"slices"
	"strings"
	"time"

	"respool/events"
	"respool/internal/transcript"
)

// pauseTimeout bounds the questions to the engine that decide on a pause. The work that wants the slot waits meanwhile.
const pauseTimeout = 200 * time.Millisecond

// Pause stops the attempt's deltas if a further attempt can go on from exactly there, and reports
// whether it did. The caller then ends Run's context. It may be called from any goroutine.
func (a *Attempt) Pause(ctx context.Context) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.paused && !a.ended {
		a.paused = a.canGoOn(ctx)
	}
	return a.paused
}

func (a *Attempt) canGoOn(ctx context.Context) bool {
	switch {
	case a.finish != nil || a.problem != nil:
		return false
	case a.prompt.Resume == nil && !a.hasOutput:
		return true
	case !rulesOf(a.prompt).ContinuesAnyOutput, a.prompt.Summarises:
		return false
	}
	g := a.engine.newGeneration(a.model, nil)
	prompt := withResume(a.prompt, a.resumePoint())
	earlier := prompt.Resume.Transcript
	if !g.sameModel(earlier.Engine, earlier.Model, earlier.Format) || !hasBudgetLeft(prompt, prompt.Resume.Tokens) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, pauseTimeout)
	defer cancel()
	_, hasIDs := g.planFromIDs(ctx, prompt)
	canGoOn := hasIDs || g.textIsReliable(ctx, prompt)
	// A question that timed out looks like one that the engine has no route for.
	return canGoOn && ctx.Err() == nil
}

// resumePoint returns what the fold would give the next attempt, if this one ended here.
func (a *Attempt) resumePoint() *events.Resume {
	if !a.hasOutput {
		return a.prompt.Resume
	}
	resume := &events.Resume{Tokens: int(a.outputTokens.Load())}
	whole := &events.Transcript{Engine: a.model.Engine, Model: a.model.SourceName(), Format: a.format}
	recorder := &transcript.Recorder{}
	if earlier := a.prompt.Resume; earlier != nil {
		resume.Tokens += earlier.Tokens
		whole.Format, whole.TokenIDs = earlier.Transcript.Format, earlier.Transcript.TokenIDs
		recorder = transcript.From(earlier.Transcript.Segments)
	}
	for _, segment := range a.output.Segments() {
		d := events.Delta{Kind: segment.Kind, Text: segment.Text}
		if segment.Kind == events.KindCall {
			d.Call = &segment.Call
		}
		recorder.Add(&d)
	}
	whole.Segments, whole.TokenIDs = recorder.Segments(), slices.Concat(whole.TokenIDs, a.output.TokenIDs())
	resume.Transcript = whole
	if a.model.Has(events.FeatureContinueAnswer) && !a.prompt.Request.Constrained() {
		setPrefill(resume)
	}
	return resume
}

// setPrefill sets the text to go on from, if the transcript is raw text alone, or fits a chat message: one thought, and then one answer.
func setPrefill(resume *events.Resume) {
	whole := resume.Transcript
	segments := whole.Segments
	var thought, answer string
	if whole.Format == "" {
		segments = slices.DeleteFunc(slices.Clone(segments), isBlank)
		if len(segments) > 0 && segments[0].Kind == events.KindReasoning {
			thought, segments = segments[0].Text, segments[1:]
		}
	}
	if len(segments) > 0 && segments[0].Kind == events.KindText {
		answer, segments = segments[0].Text, segments[1:]
	}
	if len(segments) == 0 {
		resume.Engine, resume.Model, resume.Format = whole.Engine, whole.Model, whole.Format
		resume.Reasoning, resume.Text = thought, answer
	}
}

func isBlank(s events.Segment) bool {
	return s.Kind != events.KindCall && strings.TrimSpace(s.Text) == ""
}

// textIsReliable reports whether continueFromText applies, and none of its guards is likely to reject the continuation.
func (g generation) textIsReliable(ctx context.Context, prompt *events.Prompt) bool {
	resume := prompt.Resume
	earlier := resume.Transcript
	// The fold leaves a blank segment out of the text, so the engine would send it a second time.
	if resume.Reasoning+resume.Text == "" || isBlank(lastSegment(earlier)) {
		return false
	}
	// Raw text may end inside a thought. And an engine that cannot continue a
	// thought, but has parsed one, may take the continuation for another.
	mayThink := earlier.Format != "" || resume.Reasoning != ""
	if mayThink && !g.model.Has(events.FeatureContinueThought) {
		return false
	}
	// The text makes the prompt longer, so more of the history might be dropped.
	if prompt.Request.Truncate && len(cutPoints(prompt.Items)) > 0 {
		return false
	}
	// The text is inspected with its trailing whitespace, since a model may not write that again.
	// A lone space is the exception: nearly every word that can follow begins with one.
	if trimmed, space := withoutTrailingSpace(resume); space.Text == " " {
		prompt = withResume(prompt, trimmed)
	}
	inspected := g.inspectPrefill(ctx, prompt)
	fitsContext := g.model.Context == 0 || inspected.promptTokens+1 < g.model.Context
	if !inspected.survives || !fitsContext || !hasBudgetLeft(prompt, inspected.tokens) {
		return false
	}
	return inspected.wasSeen || !repeatsItsStart(earlier.Segments)
}

// repeatsItsStart reports whether the start of a segment has come again. If it came once more, restartCheck would take it for a new answer.
func repeatsItsStart(segments []events.Segment) bool {
	last := strings.TrimSpace(segments[len(segments)-1].Text)
	for i, segment := range segments {
		text := strings.TrimSpace(segment.Text)
		start := text[:min(len(text)/2, repeatedStart)]
		later := last
		if i == len(segments)-1 && start != "" {
			later = last[len(start):]
		}
		if start != "" && strings.Contains(later, start) {
			return true
		}
	}
	return false
}
