package fold

import "respool/events"

// resumePoint returns what a further attempt goes on from, or nil if none can.
func (f *Fold) resumePoint() *events.Resume {
	prefill := f.prefill()
	if !f.rules.ContinuesAnyOutput {
		return prefill
	}
	// A worker of the first release reads only the prefill. Without one, it finds no engine named, and declines.
	resume := &events.Resume{}
	if prefill != nil {
		resume = prefill
	}
	f.said.DropIDsWithoutText()
	resume.Transcript = &events.Transcript{
		Engine: f.run.model.Engine, Model: f.run.model.SourceName(), Segments: f.said.Segments(), TokenIDs: f.said.TokenIDs(),
	}
	if f.raw != nil {
		resume.Transcript.Format = f.raw.format
	}
	return resume
}

// prefill returns the output so far as the start of a chat message, or nil if the engine is not known to continue that correctly.
func (f *Fold) prefill() *events.Resume {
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
	rest := f.out.items
	if rest[0].kind == events.KindReasoning {
		resume.Reasoning, rest = rest[0].text.String(), rest[1:]
	}
	if len(rest) > 0 && rest[0].kind == events.KindText {
		resume.Text, rest = rest[0].text.String(), rest[1:]
	}
	// Text that may start a stop sequence is in no item yet, and stays buffered.
	buffered := f.text.buffered()
	if len(rest) > 0 || buffered != "" && inThought {
		return nil
	}
	resume.Text += buffered
	return resume
}
