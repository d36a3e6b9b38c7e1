package mcpclient

import (
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"respool/events"
)

const redacted = "[redacted]"

// A redactor takes secrets out of text.
type redactor struct {
	// spellings are the secrets as they are, and as JSON, URLs and HTML have them.
	spellings []string
	longest   int
}

func (r *redactor) add(secret string) {
	unquoted := func(quoted []byte) string { return string(quoted[1 : len(quoted)-1]) }
	inJSON := unquoted(events.JSON(secret))
	safeForHTML, _ := json.Marshal(secret) // a string always encodes
	for _, spelling := range []string{
		secret, inJSON, unquoted(safeForHTML), strings.ReplaceAll(inJSON, "/", `\/`),
		url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret),
	} {
		// Only a valid spelling is sure to begin and end between the characters of a text.
		if utf8.ValidString(spelling) && !slices.Contains(r.spellings, spelling) {
			r.spellings = append(r.spellings, spelling)
			r.longest = max(r.longest, len(spelling))
		}
	}
}

// redact returns valid UTF-8 without the secrets.
func (r *redactor) redact(text string) string {
	text = strings.ToValidUTF8(text, string(utf8.RuneError))
	return r.redactStart(text, len(text))
}

// redactStart returns text[:length] without the secrets. It looks beyond that, so that no start of a secret is left at the end.
func (r *redactor) redactStart(text string, length int) string {
	isSecret := r.mark(text[:min(len(text), length+r.longest)])
	if isSecret == nil {
		return strings.Clone(text[:length]) // a slice would keep all of a long text in memory
	}
	var out strings.Builder
	for i := range length {
		switch {
		case !isSecret[i]:
			out.WriteByte(text[i])
		case i == 0 || !isSecret[i-1]:
			out.WriteString(redacted)
		}
	}
	return out.String()
}

// mark says of each byte whether it is part of a secret. It returns nil if none is.
func (r *redactor) mark(text string) (isSecret []bool) {
	for _, spelling := range r.spellings {
		for from := 0; ; {
			at := strings.Index(text[from:], spelling)
			if at < 0 {
				break
			}
			if isSecret == nil {
				isSecret = make([]bool, len(text))
			}
			start := from + at
			from = start + len(spelling)
			for i := start; i < from; i++ {
				isSecret[i] = true
			}
		}
	}
	return isSecret
}

// fit returns valid UTF-8 of at most limit bytes, without the secrets. If it has to cut the text, it ends with a note that says so.
func (r *redactor) fit(text string, limit int) string {
	text = strings.ToValidUTF8(text, string(utf8.RuneError))
	start := r.redactStart(text, characterBoundary(text, limit))
	if len(text) <= limit && len(start) <= limit {
		return start
	}
	note := fmt.Sprintf("\n[This text was cut: it had %d bytes, and the limit is %d.]", len(text), limit)
	return start[:characterBoundary(start, limit-len(note))] + note
}

// characterBoundary returns the greatest length, up to limit, at which valid text can be cut.
func characterBoundary(text string, limit int) int {
	if len(text) <= limit {
		return len(text)
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return limit
}
