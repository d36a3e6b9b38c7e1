package fold

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"respool/events"
)

// A customInput reads a custom tool's input out of the arguments of the function
// that stood for it, which should be {"input":"..."}. Arguments that start that way
// are decoded as they come. Any others are read at the end, by guessInput.
type customInput struct {
	text strings.Builder
	// head is the arguments so far, less their spaces, until the string opens.
	head string
	// read is how much of the arguments has been dealt with.
	read  int
	state inputState
}

type inputState int

const (
	beforeString inputState = iota
	inString
	afterString
	otherShape
)

const inputHead = `{"` + events.CustomArgument + `":"`

// advance takes all the arguments so far, and returns what they add to the input.
func (c *customInput) advance(arguments string) string {
	for c.state == beforeString && c.read < len(arguments) {
		c.head += strings.TrimSpace(arguments[c.read : c.read+1])
		c.read++
		if c.head == inputHead {
			c.state = inString
		} else if !strings.HasPrefix(inputHead, c.head) {
			c.state = otherShape
		}
	}
	from := c.text.Len()
	for c.state == inString && c.read < len(arguments) {
		rest := arguments[c.read:]
		if rest[0] == '"' {
			c.state = afterString
			break
		}
		text, size := nextPiece(rest)
		if size == 0 {
			break // the rest of an escape has yet to come
		}
		c.text.WriteString(text)
		c.read += size
	}
	return c.text.String()[from:]
}

// nextPiece reads the start of a JSON string's content: one escape, or the plain text
// up to the next escape or quote. It returns the text, and how many bytes it read.
func nextPiece(s string) (text string, size int) {
	if s[0] == '\\' {
		return unescape(s)
	}
	size = strings.IndexAny(s, `\"`)
	if size < 0 {
		size = len(s)
	}
	return s[:size], size
}

// The lengths of an escape such as \n, and of one such as \u00e9.
const (
	shortEscapeSize   = 2
	unicodeEscapeSize = 6
)

// unescape reads the escape that s starts with, and returns its text and its size. The size is
// zero if more of the escape may come. Where the escape is not one of JSON's, the backslash is plain text.
func unescape(s string) (text string, size int) {
	size = shortEscapeSize
	if strings.HasPrefix(s, `\u`) {
		size = unicodeEscapeSize
		if !isHex(s[2:min(len(s), size)]) {
			return `\`, 1
		}
	}
	if len(s) < size {
		return "", 0
	}
	text, ok := unquote(s[:size])
	if !ok {
		return `\`, 1
	}
	if !isHighSurrogate(s[:size]) {
		return text, size
	}

	// The first half of a surrogate pair waits for the second.
	next := s[size:min(len(s), 2*size)]
	digits, isUnicode := strings.CutPrefix(next, `\u`)
	if next == "" || next == `\` || isUnicode && len(next) < size && isHex(digits) {
		return "", 0
	}
	if isUnicode {
		if pair, ok := unquote(s[:size] + next); ok {
			return pair, 2 * size
		}
	}
	return text, size
}

func isHex(digits string) bool { return strings.Trim(digits, "0123456789abcdefABCDEF") == "" }

// isHighSurrogate reports whether a valid escape is the first half of a UTF-16 surrogate pair.
func isHighSurrogate(escape string) bool {
	unit, err := strconv.ParseUint(escape[2:], 16, 16)
	return err == nil && unit >= 0xd800 && unit < 0xdc00
}

// unquote decodes the content of a JSON string.
func unquote(content string) (text string, ok bool) {
	err := json.Unmarshal([]byte(`"`+content+`"`), &text)
	return text, err == nil
}

// inputEnd matches the end of well-formed arguments: the string's closing quote, and the brace.
var inputEnd = regexp.MustCompile(`"\s*}\s*$`)

// withoutInput returns the arguments as if the input were empty. It is for the state afterString.
func (c *customInput) withoutInput(arguments string) string { return inputHead + arguments[c.read:] }

// isTruncated reports whether the arguments were cut, even if they also have bad
// escapes or stray quotes. IsTruncatedJSON would call those malformed and not cut. That is safe for a function,
// whose caller sees the broken JSON. Here the JSON is repaired, so the caller could not notice the cut.
func (c *customInput) isTruncated(arguments string) bool {
	if c.state != afterString {
		return c.state == inString
	}
	rest := c.withoutInput(arguments)
	return IsTruncatedJSON(rest) || malformed(rest) && !inputEnd.MatchString(arguments[c.read:])
}

// finish returns what is left of the input once its call closes.
func (c *customInput) finish(arguments string) string {
	from := c.text.Len()
	switch {
	case c.state == otherShape || c.state == beforeString && !IsTruncatedJSON(arguments):
		c.text.WriteString(guessInput(arguments))
	case c.state == afterString && malformed(c.withoutInput(arguments)):
		// The model may have forgotten to escape the quote that seemed to end the input, so what follows is input too.
		c.writeUnescaped(inputEnd.ReplaceAllString(arguments[c.read:], ""))
	}
	return c.text.String()[from:]
}

// writeUnescaped adds all of rest to the input. Quotes, and an unfinished escape at the end, are plain text.
func (c *customInput) writeUnescaped(rest string) {
	for rest != "" {
		text, size := rest[:1], 1
		if text == `\` {
			text, size = unescape(rest)
		}
		if size == 0 {
			text, size = rest, len(rest)
		}
		c.text.WriteString(text)
		rest = rest[size:]
	}
}

// guessInput reads arguments that do not start with the input.
func guessInput(arguments string) string {
	var (
		text   string
		fields map[string]json.RawMessage
	)
	if json.Unmarshal([]byte(arguments), &text) == nil {
		return text
	}
	if json.Unmarshal([]byte(arguments), &fields) != nil {
		return arguments
	}
	value, named := fields[events.CustomArgument]
	switch {
	case len(fields) == 0 || json.Unmarshal(value, &text) == nil:
		return text
	case named:
		return string(value)
	}
	return arguments
}
