package audit

import (
	"fmt"
	"slices"

	"respool/audit/internal/grammar"
	"respool/events"
	"respool/store"
)

// normalFinishes are the finish reasons that are known to mean that the model finished.
var normalFinishes = []string{"stop", "tool_calls", "function_call"}

// checkCompletion warns if the evidence that a response completed is weak.
func (x *examination) checkCompletion() {
	warn := func(code, message string) {
		x.found.add(Finding{Severity: Warning, Code: code, Delta: x.trace.statusDelta(), Message: message})
	}
	evidence := x.trace.fold.Evidence()
	if len(evidence.Finishes) == 0 {
		warn(codeNoFinish, "The response is completed, but the engine gave no finish reason.")
	}
	for _, reason := range evidence.Finishes {
		if !slices.Contains(normalFinishes, reason) {
			warn(codeUnknownFinish, fmt.Sprintf("The response is completed, but its finish reason %.80q is unknown.", reason))
		}
	}
	if evidence.BudgetSpent {
		warn(grammar.BudgetSpent, fmt.Sprintf("The response is completed, but used all of its %d tokens.", *x.record.Request.MaxOutputTokens))
	}
	called := slices.ContainsFunc(x.expected.Items, func(item store.ItemRow) bool { return item.Type.IsCall() })
	if x.record.Request.ToolChoice.Mode == events.ChooseRequired && !called {
		warn(codeForcedCall, "The response is completed with no call, though tool_choice demanded one.")
	}
}
