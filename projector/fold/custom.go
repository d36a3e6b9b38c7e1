package fold

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"respool/events"
)

// A customInput reads a custom tool's input out of the arguments of the function
// that stood for it. Arguments that start as they should are decoded as they
// come. Any others are held, and read as well as can be at the end.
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

// advance takes all the arguments so far, and gives what they add to the input.
func (c *customInput) advance(arguments string) string {
	for c.state == beforeString && c.read < len(arguments) {
		c.head += strings.TrimSpace(arguments[c.read : c.read+1])
		if c.read++; c.head == inputHead {
			c.state = inString
		} else if !strings.HasPrefix(inputHead, c.head) {
			c.state = otherShape
		}
	}
	from := c.text.Len()
	for c.state == inString && c.decode(arguments[c.read:]) {
		if strings.HasPrefix(arguments[c.read:], `"`) {
			c.state = afterString
		}
	}
	return c.text.String()[from:]
}

// decode reads one escape or the text before the next, and reports false if it
// must wait for more. It stops at a quote.
func (c *customInput) decode(rest string) bool {
	size := strings.IndexAny(rest, `\"`)
	switch {
	case rest == "":
		return false
	case size < 0:
		size = len(rest)
		fallthrough
	case rest[0] != '\\':
		c.text.WriteString(rest[:size])
	default:
		var text string
		if text, size = unescape(rest); size == 0 {
			return false
		}
		c.text.WriteString(text)
	}
	c.read += size
	return true
}

// unescape reads the escape that s starts with. The size is zero if that is not
// whole yet. An escape that JSON lacks is text.
func unescape(s string) (text string, size int) {
	const hex = "0123456789abcdefABCDEF"
	if size = 2; strings.HasPrefix(s, `\u`) {
		if size = 6; strings.Trim(s[2:min(len(s), size)], hex) != "" {
			return `\`, 1
		}
	}
	if len(s) < size {
		return "", 0
	}
	if json.Unmarshal([]byte(`"`+s[:size]+`"`), &text) != nil {
		return `\`, 1
	}
	if unit, err := strconv.ParseUint(s[2:size], 16, 16); err != nil || !utf16.IsSurrogate(rune(unit)) || unit >= 0xdc00 {
		return text, size
	}
	// The first half of a pair waits for the second.
	next := s[size:min(len(s), 2*size)]
	digits, isUnit := strings.CutPrefix(next, `\u`)
	switch {
	case next == "" || next == `\` || isUnit && len(next) < size && strings.Trim(digits, hex) == "":
		return "", 0
	case isUnit && json.Unmarshal([]byte(`"`+s[:size]+next+`"`), &text) == nil:
		return text, 2 * size
	}
	return text, size
}

var inputEnd = regexp.MustCompile(`"\s*}\s*$`)

// withoutInput gives arguments whose string has closed, with that string empty.
func (c *customInput) withoutInput(arguments string) string { return inputHead + arguments[c.read:] }

// stopsShort looks past bad escapes and stray quotes. A function's caller would
// see those and refuse the call, but here they are mended, and would hide a cut.
func (c *customInput) stopsShort(arguments string) bool {
	if c.state != afterString {
		return c.state == inString
	}
	rest := c.withoutInput(arguments)
	return StopsShort(rest) || malformed(rest) && !inputEnd.MatchString(arguments[c.read:])
}

// finish gives what is left of the input once its call closes.
func (c *customInput) finish(arguments string) string {
	from := c.text.Len()
	switch {
	case c.state == otherShape || c.state == beforeString && !StopsShort(arguments):
		c.text.WriteString(guessInput(arguments))
	case c.state == afterString && malformed(c.withoutInput(arguments)):
		// The quote may be one that the model forgot to escape, and nothing may vanish.
		for rest := inputEnd.ReplaceAllString(arguments[c.read:], ""); rest != ""; {
			text, size := rest[:1], 1
			if text == `\` {
				if text, size = unescape(rest); size == 0 {
					text, size = rest, len(rest)
				}
			}
			c.text.WriteString(text)
			rest = rest[size:]
		}
	}
	return c.text.String()[from:]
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
