package gateway

import (
	"regexp"
	"slices"
	"strings"

	"respool/events"
)

// billingMark starts a line that Claude Code puts in its system prompt for Anthropic's
// servers. The line has a hash that changes between requests, so no prompt that
// contains it can use the engine's cache. Proxies carry it into the other dialects too.
const billingMark = "x-anthropic-billing-header:"

// billingLine ends after the line's name=value pairs if it has any, because some
// proxies join the system prompt's blocks with no separator.
var billingLine = regexp.MustCompile(`(?m)^[ \t]*` + billingMark + `(?:(?:[ \t]*[\w.-]+=[^;\s]*;?)+[ \t]*|.*)[\r\n]*`)

func withoutBillingLines(text string) string {
	if !strings.Contains(text, billingMark) {
		return text
	}
	return strings.TrimRight(billingLine.ReplaceAllString(text, ""), "\r\n")
}

// dropBillingLines removes the billing lines from a prompt's instructions, and from its
// system and developer messages. A message that has nothing else is left out.
func dropBillingLines(prompt *events.Prompt) {
	if instructions := prompt.Request.Instructions; instructions != nil {
		prompt.Request.Instructions = new(withoutBillingLines(*instructions))
	}
	hasMark := func(part events.Part) bool { return strings.Contains(part.Text, billingMark) }
	kept := prompt.Items[:0]
	for _, item := range prompt.Items {
		isInstruction := item.Role == events.System || item.Role == events.Developer
		if isInstruction && slices.ContainsFunc(item.Content, hasMark) {
			item.Content = partsWithoutBillingLines(item.Content)
			if len(item.Content) == 0 {
				continue
			}
		}
		kept = append(kept, item)
	}
	prompt.Items = kept
}

// partsWithoutBillingLines returns a copy, because the response's stored input shares the parts.
func partsWithoutBillingLines(parts []events.Part) []events.Part {
	var kept []events.Part
	for _, part := range parts {
		if part.Type == events.InputText {
			part.Text = withoutBillingLines(part.Text)
		}
		if part.Words() != "" {
			kept = append(kept, part)
		}
	}
	return kept
}
