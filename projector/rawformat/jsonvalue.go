package rawformat

import (
	"slices"
	"strings"
)

// surroundings is what lies around a JSON value in the text.
type surroundings struct {
	// breaks end the value wherever they stand outside a string.
	breaks []string
	// stringBreaks end it inside a string too. Each contains a raw newline, which
	// a string cannot, and begins with the wrapper's closing brace.
	stringBreaks []string
	// wrapped says that the value is a member of an object.
	wrapped bool
}

// jsonValue copies one value as written. It finds the end from quotes and
// brackets alone, so that a malformed value passes through. With repair, it
// translates Python's strings and literals.
type jsonValue struct {
	*Parser
	surroundings
	sink func([]byte)
	then state

	// first is the value's first byte, which says how the value ends.
	first byte
	// last is the latest byte that was not whitespace.
	last            byte
	depth           int
	quoted, escaped bool
}

// copyValue copies the value at the cursor, where there must be a byte.
func (p *Parser) copyValue(around surroundings, sink func([]byte), then state) state {
	v := &jsonValue{Parser: p, surroundings: around, sink: sink, then: then, first: p.in.next()}
	if p.repair && v.first == '\'' {
		return v.singleQuoted()
	}
	return v.read
}

// atTopLevel reports whether no string or bracket is open.
func (v *jsonValue) atTopLevel() bool { return !v.quoted && v.depth == 0 }

// bare reports whether the value has no closing character of its own, as a number has none.
func (v *jsonValue) bare() bool { return v.first != '{' && v.first != '[' && v.first != '"' }

func (v *jsonValue) read() state {
	for {
		breaks := v.stringBreaks
		if !v.quoted {
			stop, ok := v.in.peek(v.grammar.stops...)
			if !ok {
				return nil
			}
			if stop != "" {
				v.in.drop(len(stop))
				continue
			}
			breaks = v.breaks
		}
		marker, ok := v.in.peek(breaks...)
		if !ok {
			return nil
		}
		b := v.in.next()
		if marker != "" || (v.bare() && v.atTopLevel() && (b == ',' || b == '}')) {
			return v.then
		}
		if v.repair && v.atElement() {
			switch b {
			case '\'':
				return v.singleQuoted()
			case 'T', 'F', 'N':
				return v.pythonWord()
			}
		}
		v.sink(v.in.take(1))
		v.track(b)
		if !v.bare() && v.atTopLevel() {
			return v.then
		}
	}
}

// atElement reports whether a key or a value may begin at the cursor.
func (v *jsonValue) atElement() bool {
	return !v.quoted && v.depth > 0 && strings.IndexByte("{[,:", v.last) >= 0
}

func (v *jsonValue) singleQuoted() state {
	follow := slices.Concat([]string{",", ":", "}", "]"}, v.breaks)
	return v.readSingleQuoted(follow, v.stringBreaks, func(written []byte, closed bool) state {
		v.sink(singleQuotedAsJSON(written, closed))
		v.quoted, v.last = !closed, '"'
		if v.first == '\'' && closed {
			return v.then
		}
		return v.read
	})
}

func (v *jsonValue) pythonWord() state {
	var word []byte
	return func() state {
		word = append(word, v.in.takeWhile(isLetter)...)
		if len(v.in.rest()) == 0 && !v.in.ended {
			return nil
		}
		v.sink(literalAsJSON(word, v.in.exhausted()))
		v.last = word[0]
		return v.read
	}
}

// track counts only the kind of bracket that the value began with, so that a
// slip in the other kind does not cost the wrapper its closing brace.
func (v *jsonValue) track(b byte) {
	if !isSpace(b) {
		v.last = b
	}
	switch {
	case v.escaped:
		v.escaped = false
	case b == '"':
		v.quoted = !v.quoted
	case v.quoted:
		v.escaped = b == '\\'
	case b == '{' && v.first != '[', b == '[' && v.first != '{':
		v.depth++
	case b == '}' && v.first != '[', b == ']' && v.first != '{':
		v.depth = max(v.depth-1, 0)
	}
}

// copyFreeText copies arguments that are not JSON, such as a program, up to the
// next break. Their quotes need not pair, so they protect nothing.
func (p *Parser) copyFreeText(around surroundings, then state) state {
	markers := slices.Concat(around.breaks, p.grammar.stops)
	return func() state {
		for {
			run, marker := p.in.until(markers...)
			p.writeArguments(run)
			if marker == "" {
				p.call.whole = p.in.exhausted() && !unfinishedJSON(p.call.arguments)
				return nil
			}
			if slices.Contains(around.breaks, marker) {
				return then
			}
			p.in.drop(len(marker))
		}
	}
}

// readArguments reads a call's JSON arguments, which may be absent, null, or
// encoded in a string.
func (p *Parser) readArguments(around surroundings, then state) state {
	end := func() state {
		p.endArguments()
		return then
	}
	return func() state {
		marker, ok := p.gap(around.breaks...)
		if !ok {
			return nil
		}
		if marker != "" {
			return end
		}
		start, ok := p.in.peek("null", `"`)
		if !ok {
			return nil
		}
		p.in.take(len(start))
		switch start {
		case "null":
			return end
		case `"`:
			return p.decodeArguments(around, end)
		}
		b := p.in.next()
		switch {
		case p.atRoundCall(p.call.name):
			return p.readRoundArguments(around.breaks, end)
		case b != '{' && b != '[' && !around.wrapped:
			return p.copyFreeText(around, end)
		case b == '\'' && p.repair:
			return p.decodeSingleQuotedArguments(around, end)
		}
		return p.copyValue(around, p.writeArguments, end)
	}
}

// decodeArguments streams the contents of a string whose quote has been taken.
func (p *Parser) decodeArguments(around surroundings, then state) state {
	markers := append([]string{`"`, `\`}, around.stringBreaks...)
	return func() state {
		for {
			run, marker := p.in.until(markers...)
			p.writeArguments(run)
			switch marker {
			case "":
				return nil
			case `"`:
				p.in.take(1)
				return then
			case `\`:
				decoded, n := unescape(p.in.rest())
				if n == 0 {
					if p.in.ended {
						// Half an escape stands for no character.
						p.in.take(len(p.in.rest()))
					}
					return nil
				}
				p.writeArguments(decoded)
				p.in.take(n)
			default:
				return then
			}
		}
	}
}
