package messages

import (
	"regexp"
	"strconv"
)

// The figures in a refusal of vLLM or SGLang. A prompt of "at least" some length is of unknown length, and does not match.
var (
	statedContext = regexp.MustCompile(`maximum context length (?:is|of) (\d+)`)
	statedPrompt  = regexp.MustCompile(`(?:has|contains|:|\() ?(\d+) (?:input tokens|tokens from the input|in the messages)`)
)

// overflowMessage words an engine's refusal of a request that does not fit in its context. Anthropic's clients know an
// overflow by the words "prompt is too long", and then shorten their history. That cannot help if only the budget is too large.
func overflowMessage(refusal string) string {
	context, prompt := figure(statedContext, refusal), figure(statedPrompt, refusal)
	if prompt > 0 && prompt < context {
		return "max_tokens is too large: " + refusal
	}
	return "prompt is too long: " + refusal
}

// figure returns the number in the pattern's group, or zero if there is none.
func figure(pattern *regexp.Regexp, text string) int {
	match := pattern.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	number, _ := strconv.Atoi(match[1]) // digits, which at worst are cut to the largest int
	return number
}
