package fold

import (
	"cmp"

	"respool/events"
)

func (f *Fold) noteUsage(d *events.Delta) {
	if d.Text == events.PromptOnly && f.rules.TakesPromptCount {
		f.promptTokens = d.Usage.InputTokens
		return
	}
	f.run.usage = d.Usage
}

// usage returns the engine's last report, with output summed over attempts. An
// attempt that made no report is counted by its deltas.
func (f *Fold) usage() *events.Usage {
	if f.run.continued && f.run.usage != nil {
		return new(*f.run.usage)
	}
	earlier := f.earlier.usage
	if f.run.usage == nil && f.run.deltas == 0 {
		return earlier
	}
	earlier = cmp.Or(earlier, &events.Usage{})
	usage := events.Usage{
		InputTokens: cmp.Or(earlier.InputTokens, f.promptTokens), InputDetails: earlier.InputDetails, OutputTokens: f.run.deltas,
	}
	if f.run.usage != nil {
		usage = *f.run.usage
	}
	usage.OutputTokens += earlier.OutputTokens
	usage.OutputDetails.ReasoningTokens += earlier.OutputDetails.ReasoningTokens
	usage.TotalTokens = usage.InputTokens + usage.OutputTokens
	return &usage
}

// withoutOutputTokens returns usage with fewer output tokens. It leaves at least one.
func withoutOutputTokens(usage events.Usage, tokens int) *events.Usage {
	usage.OutputTokens = max(usage.OutputTokens-tokens, 1)
	usage.OutputDetails.ReasoningTokens = min(usage.OutputDetails.ReasoningTokens, usage.OutputTokens)
	usage.TotalTokens = usage.InputTokens + usage.OutputTokens
	return &usage
}

// withReasoningTokens returns usage in which the thoughts are counted, if the engine did not count them. They get the
// share of the output tokens that they have of the output's bytes. A count of deltas would change with a failover.
func (f *Fold) withReasoningTokens(usage events.Usage) *events.Usage {
	var thoughtBytes, otherBytes int
	for _, it := range f.stepItems() {
		switch it.kind {
		case events.KindReasoning:
			thoughtBytes += it.text.Len()
		case events.KindText, events.KindRefusal:
			otherBytes += it.text.Len()
		}
	}
	// These include the calls that clients never see.
	for _, c := range f.calls.all {
		otherBytes += len(c.name) + c.text.Len()
	}
	if thoughtBytes == 0 || usage.OutputDetails.ReasoningTokens > 0 || usage.OutputTokens <= 0 {
		return &usage
	}
	allBytes := thoughtBytes + otherBytes
	tokens := (usage.OutputTokens*thoughtBytes + allBytes/2) / allBytes
	if otherBytes > 0 {
		tokens = min(tokens, usage.OutputTokens-1)
	}
	usage.OutputDetails.ReasoningTokens = max(tokens, 1)
	return &usage
}
