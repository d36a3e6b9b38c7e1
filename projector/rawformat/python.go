package rawformat

import (
	"bytes"
	"slices"
	"strings"
)

// This file reads Python's strings and literals, which models write in place of JSON's.

// singleQuoted buffers a string in single quotes. Models do not escape the apostrophes
// inside it, so a quote closes the string only if syntax follows.
type singleQuoted struct {
	*Parser
	// follow lists what may come after the closing quote.
	follow []string
	// markers are the quote, the backslash, and the breaks that end an unclosed string.
	markers []string
	then    func(written []byte, closed bool) state

	// written is all that was taken after the opening quote, and lastQuote is the place of the latest quote in it.
	written   []byte
	lastQuote int
}

// readSingleQuoted reads the string whose quote is at the cursor, and passes what stood between the quotes to then.
func (p *Parser) readSingleQuoted(follow, breaks []string, then func(written []byte, closed bool) state) state {
	p.in.take(1)
	s := &singleQuoted{
		Parser:  p,
		follow:  slices.Concat(follow, breaks, p.grammar.stops),
		markers: slices.Concat([]string{"'", `\`}, breaks),
		then:    then,
	}
	return s.read
}

func (s *singleQuoted) read() state {
	run, marker := s.in.until(s.markers...)
	s.written = append(s.written, run...)
	left := len(s.in.rest())
	switch {
	case !s.in.ended && (marker == "" || marker == `\` && left == 1):
		return nil
	case marker == `\`:
		s.written = append(s.written, s.in.take(min(left, 2))...)
		return s.read
	case marker == "'":
		s.lastQuote = len(s.written)
		s.written = append(s.written, s.in.take(1)...)
		return s.afterQuote
	}
	return s.then(s.written, false)
}

func (s *singleQuoted) afterQuote() state {
	s.written = append(s.written, s.in.takeWhile(isSpace)...)
	marker, ok := s.in.peek(s.follow...)
	switch {
	case !ok && !s.in.ended:
		return nil
	case ok && marker == "":
		return s.read
	}
	return s.then(s.written[:s.lastQuote], true)
}

// decodeSingleQuotedArguments reads arguments that are encoded in the single-quoted string at the cursor.
func (p *Parser) decodeSingleQuotedArguments(around surroundings, then state) state {
	return p.readSingleQuoted([]string{",", "}"}, around.stringBreaks, func(written []byte, closed bool) state {
		p.writeArguments(decodeEscapes(written))
		if !closed && p.in.exhausted() {
			return func() state { return nil }
		}
		return then
	})
}

// singleQuotedAsJSON returns the JSON string for what stood between single quotes.
func singleQuotedAsJSON(written []byte, closed bool) []byte {
	text := appendEscaped([]byte(`"`), decodeEscapes(written))
	if closed {
		text = append(text, '"')
	}
	return text
}

// decodeEscapes decodes JSON's escapes and \'. Any other backslash stays as written.
func decodeEscapes(text []byte) []byte {
	var decoded []byte
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 {
			return append(decoded, text...)
		}
		decoded, text = append(decoded, text[:i]...), text[i:]
		character, n := unescape(text)
		switch {
		case bytes.HasPrefix(text, []byte(`\'`)):
			character, n = text[1:2], 2
		case n == 0:
			character, n = text[:1], 1
		}
		decoded, text = append(decoded, character...), text[n:]
	}
}

// literalAsJSON translates True, False and None, or the start of one if the word was cut. Other words stay as they are.
func literalAsJSON(word []byte, cut bool) []byte {
	for _, literal := range []struct{ python, json string }{{"True", "true"}, {"False", "false"}, {"None", "null"}} {
		if literal.python == string(word) || cut && strings.HasPrefix(literal.python, string(word)) {
			return []byte(literal.json[:len(word)])
		}
	}
	return word
}

// pythonAsJSON translates a whole list or dictionary. The caller must check that the result is JSON.
func pythonAsJSON(text []byte) []byte {
	p := &Parser{grammar: &grammar{}, repair: true, in: input{text: text, ended: true}}
	var translated []byte
	write := func(b []byte) { translated = append(translated, b...) }
	p.state = p.copyValue(surroundings{}, write, func() state { return nil })
	p.run()
	return append(translated, p.in.rest()...)
}
