package fold

import (
	"regexp"
	"slices"
	"strings"
)

// Engines agree on few finish reasons, and spell the others in many ways: model_length, MAX_TOKENS,
// contextLengthReached. So a reason is known by how one of its words starts, in any case.
var (
	faultWords  = []string{"error", "abort", "cancel", "fail", "timeout", "insufficient", "malformed", "unload"}
	filterWords = []string{"filter", "safety", "sensitive", "recitation", "guardrail", "prohibited", "blocklist"}
	cutWords    = []string{"length", "limit", "max", "context", "truncat", "repetition"}
)

// wordPattern finds the words of snake_case, SHOUTED and camelCase names.
var wordPattern = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+`)

// noteMeaning records what a finish reason means, if it is not a normal finish.
func (e *Evidence) noteMeaning(reason string) {
	// Each word gets a space before it, which marks its start.
	words := " " + strings.ToLower(strings.Join(wordPattern.FindAllString(reason, -1), " "))
	hasOneOf := func(starts []string) bool {
		return slices.ContainsFunc(starts, func(start string) bool { return strings.Contains(words, " "+start) })
	}
	e.SaidFault = e.SaidFault || hasOneOf(faultWords)
	e.SaidFiltered = e.SaidFiltered || hasOneOf(filterWords)
	e.SaidCut = e.SaidCut || hasOneOf(cutWords)
}

// claimsCall reports whether a finish reason says that the model called a tool.
func (e *Evidence) claimsCall() bool {
	return slices.Contains(e.Finishes, "tool_calls") || slices.Contains(e.Finishes, "function_call")
}
