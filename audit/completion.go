package audit

import (
	"fmt"
	"slices"

	"respool/audit/internal/grammar"
	"respool/events"
	"respool/projector/fold"
)

// normalFinishes are the finish reasons that are known to mean that the model finished.
var normalFinishes = []string{"stop", "tool_calls", "function_call"}

// checkCompletion warns if the evidence that a response completed is weak.
func (x *examination) checkCompletion() {
	evidence := x.trace.fold.Evidence()
	if evidence.WarmUp {
		return
	}
	// After a stop sequence, it does not matter how the engine's stream ended.
	if !evidence.Stopped && !evidence.UsedTools {
		x.checkFinish(evidence)
	}
	if evidence.Unchecked {
		x.warn(codeUnchecked, "The response is completed, but its JSON could not be checked against its schema.")
	}
	x.checkToolChoice()
}

func (x *examination) warn(code, message string) {
	x.found.add(Finding{Severity: Warning, Code: code, Delta: x.trace.statusDelta(), Message: message})
}

func (x *examination) checkFinish(evidence fold.Evidence) {
	if len(evidence.Finishes) == 0 {
		x.warn(codeNoFinish, "The response is completed, but the engine gave no finish reason.")
	}
	for _, reason := range evidence.Finishes {
		if !slices.Contains(normalFinishes, reason) {
			x.warn(codeUnknownFinish, fmt.Sprintf("The response is completed, but its finish reason %.80q is unknown.", reason))
		}
	}
	if evidence.BudgetSpent {
		x.warn(grammar.BudgetSpent, fmt.Sprintf("The response is completed, but used all of its %d tokens.", *x.record.Request.MaxOutputTokens))
	}
}

// checkToolChoice compares the calls with tool_choice. Only the first fold version delivers a call that it forbids.
func (x *examination) checkToolChoice() {
	request := &x.record.Request
	called := false
	for _, item := range x.trace.fold.Response().Output {
		// A compaction takes the place of whatever the request demanded.
		called = called || item.Type == events.MCPCall || item.Type == events.MCPApprovalRequest || item.Type == events.CompactionItem
		if !item.Type.IsCall() {
			continue
		}
		if request.ToolChoice.Forbids(events.FunctionName(item.Namespace, item.Name)) {
			x.warn(codeForbiddenCall, fmt.Sprintf("The response is completed with a call of %.80q, which tool_choice forbids.", item.Name))
		} else {
			called = true
		}
	}
	if request.ToolChoice.Mode == events.ChooseRequired && !called {
		x.warn(codeForcedCall, "The response is completed without the call that tool_choice demanded.")
	}
}
