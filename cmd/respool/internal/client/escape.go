package client

import (
	"strconv"
	"strings"
	"unicode"
)

// escapeControls writes as escapes the characters that a terminal would act on.
// It goes rune by rune, so a sequence cannot get through by arriving in pieces.
func escapeControls(text string) string {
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

// escapeLine also escapes newlines, so that a server's text cannot pass for a line of respool's own.
func escapeLine(text string) string { return strings.ReplaceAll(escapeControls(text), "\n", `\n`) }
