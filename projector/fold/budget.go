package fold

import "respool/events"

// isPastBudget reports whether a delta is more output from an engine that has already overrun the
// budget. The delta that overruns is itself taken, so an engine that ends there reports its own end.
func (f *Fold) isPastBudget(d *events.Delta) bool {
	return f.rules.EnforcesBudget && d.Kind.IsModelOutput() && f.meter.Overran(f.request.MaxOutputTokens)
}

// cutAtBudget ends the attempt in place of a delta of this kind.
func (f *Fold) cutAtBudget(kind events.DeltaKind) {
	if len(f.runOn) > 0 {
		// This text was to share the event of the delta that is dropped.
		f.mergeText(&events.Delta{Kind: kind})
	}
	f.run.OverBudget = true
	f.endAttempt()
}

// withMeteredTokens returns the usage of a response that was cut. The engine has made no last report, and an earlier one may be stale.
func (f *Fold) withMeteredTokens(usage *events.Usage) *events.Usage {
	metered := events.Usage{InputTokens: f.promptTokens}
	if usage != nil {
		metered = *usage
	}
	metered.OutputTokens = f.meter.Tokens()
	metered.TotalTokens = metered.InputTokens + metered.OutputTokens
	return &metered
}
