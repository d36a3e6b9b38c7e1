package fold

import (
	"slices"
	"strings"
)

// Engines agree on few finish reasons, and spell the others in many ways: model_length, MAX_TOKENS,
// contextLengthReached. So a reason is known by a word that it contains, in any case.
var (
	faultWords  = []string{"error", "abort", "cancel", "fail", "timeout", "insufficient", "malformed", "unload"}
	filterWords = []string{"filter", "safety", "sensitive", "recitation", "guardrail", "prohibited", "blocklist"}
	cutWords    = []string{"length", "limit", "max", "context", "truncat", "repetition"}
)

// noteMeaning records what a finish reason means, if it is not a normal finish.
func (e *Evidence) noteMeaning(reason string) {
	reason = strings.ToLower(reason)
	hasOneOf := func(words []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(reason, word) })
	}
	e.SaidFault = e.SaidFault || hasOneOf(faultWords)
	e.SaidFiltered = e.SaidFiltered || hasOneOf(filterWords)
	e.SaidCut = e.SaidCut || hasOneOf(cutWords)
}

// claimsCall reports whether a finish reason says that the model called a tool.
func (e *Evidence) claimsCall() bool {
	return slices.Contains(e.Finishes, "tool_calls") || slices.Contains(e.Finishes, "function_call")
}
