package client

import (
	"strconv"
	"strings"
	"unicode"
)

// inert spells out whatever a terminal would act on, and leaves prose as it is.
// It goes rune by rune, so a sequence cannot get through by arriving in pieces.
func inert(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// inertLine also keeps a server's words from posing as a line of respool's own.
func inertLine(text string) string { return strings.ReplaceAll(inert(text), "\n", `\n`) }
