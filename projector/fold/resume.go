package fold

import (
	"slices"

	"respool/events"
)

// resumePoint returns what a further attempt goes on from, or nil if none can.
func (f *Fold) resumePoint() *events.Resume {
	if !f.rules.ContinuesAnyOutput {
		return f.prefill(f.itemTexts())
	}
	f.said.DropIDsWithoutText()
	transcript := &events.Transcript{
		Engine: f.run.model.Engine, Model: f.run.model.SourceName(), Segments: f.said.Segments(), TokenIDs: f.said.TokenIDs(),
	}
	if f.raw != nil {
		transcript.Format = f.raw.format
	}
	// The segments, unlike the items, include text that the fold is still buffering. Whitespace alone is no part of a message.
	resume := f.prefill(slices.DeleteFunc(slices.Clone(transcript.Segments), func(s events.Segment) bool {
		return s.Kind != events.KindCall && isBlank(s.Text)
	}))
	if resume == nil {
		// A worker of the first release reads only the prefill. It finds no engine named here, and declines.
		resume = &events.Resume{}
	}
	resume.Transcript = transcript
	return resume
}

func (f *Fold) itemTexts() []events.Segment {
	texts := make([]events.Segment, len(f.out.items))
	for i, it := range f.out.items {
		texts[i] = events.Segment{Kind: it.kind, Text: it.text.String()}
	}
	return texts
}

// prefill returns the output so far as the start of a chat message, or nil if the engine is not known to continue that correctly.
func (f *Fold) prefill(output []events.Segment) *events.Resume {
	model := f.run.model
	inThought := f.out.items[len(f.out.items)-1].kind == events.KindReasoning
	engineCanContinue := model.Has(events.FeatureContinueAnswer) && (!inThought || model.Has(events.FeatureContinueThought))
	if !engineCanContinue || f.run.parsedCall || f.earlier.parsedCall || f.run.BudgetSpent || f.request.Constrained() {
		return nil
	}
	resume := &events.Resume{Engine: model.Engine, Model: model.SourceName()}
	if f.raw != nil {
		if f.raw.mixed {
			return nil
		}
		resume.Format, resume.Text = f.raw.format, f.raw.fed.String()
		return resume
	}
	// A chat message contains one thought and then one answer.
	if len(output) > 0 && output[0].Kind == events.KindReasoning {
		resume.Reasoning, output = output[0].Text, output[1:]
	}
	if len(output) > 0 && output[0].Kind == events.KindText {
		resume.Text, output = output[0].Text, output[1:]
	}
	if len(output) > 0 {
		return nil
	}
	return resume
}

// withOneMoreTry returns the resume point for one more try from the same place.
func withOneMoreTry(resume *events.Resume) *events.Resume {
	if resume == nil || resume.Transcript == nil {
		return resume
	}
	again := *resume
	again.Transcript = new(*resume.Transcript)
	again.Transcript.Tries++
	return &again
}

// asPaused returns the resume point with a note that a worker chose to stop there.
func asPaused(resume *events.Resume) *events.Resume {
	if resume == nil || resume.Transcript == nil {
		return resume
	}
	paused := *resume
	paused.Transcript = new(*resume.Transcript)
	paused.Transcript.Paused = true
	return &paused
}
