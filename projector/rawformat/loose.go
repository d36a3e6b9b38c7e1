package rawformat

import (
	"bytes"
	"encoding/json"
	"slices"
)

// looseArguments translates arguments whose keys and values need no quotes to JSON.
// That is Gemma's {key:value}, and the (key=value) that any model may fall back on.
// Nesting is kept in a slice, so that no depth of it can exhaust the stack.
type looseArguments struct {
	*Parser
	// breaks end the arguments wherever they stand outside a string.
	breaks []string
	// markers are the breaks and Gemma's quote.
	markers []string
	then    state

	// round says that the outermost brackets are round.
	round bool
	// open lists the opening bracket of each unclosed container, as JSON has it.
	open []byte
	// afterColon says that the next token is a member's value.
	afterColon bool
	// comma says that a comma is due before the next element. Writing it only then
	// repairs both a trailing comma and a missing one.
	comma bool
	// plainApostrophes is set once a single quote has proved to have no partner.
	plainApostrophes bool
}

func newLooseArguments(p *Parser, breaks []string, then state) *looseArguments {
	return &looseArguments{Parser: p, breaks: breaks, markers: append([]string{gemmaQuote}, breaks...), then: then}
}

// atRoundCall reports whether the byte at the cursor opens the arguments of an offered tool with a round bracket.
func (p *Parser) atRoundCall(name string) bool {
	return p.repair && p.in.next() == '(' && p.tools.offers(name)
}

// readRoundArguments reads (key=value), (key:value) or ({key:value}), whose bracket is at the cursor.
func (p *Parser) readRoundArguments(breaks []string, then state) state {
	p.in.take(1)
	return func() state {
		brace, ok := p.gap("{")
		switch {
		case !ok:
			return nil
		case brace != "":
			return newLooseArguments(p, breaks, p.skipping(")", then)).token
		}
		a := newLooseArguments(p, breaks, then)
		a.round, a.open = true, []byte{'{'}
		a.writeSyntax("{")
		return a.token
	}
}

func (a *looseArguments) token() state {
	marker, ok := a.gap(a.markers...)
	switch {
	case !ok:
		return nil
	case marker == gemmaQuote:
		a.beginElement()
		a.in.take(len(marker))
		a.writeSyntax(`"`)
		return a.quoted
	case marker != "":
		return a.then
	}
	b := a.in.next()
	switch {
	case b == ',':
		a.in.take(1)
		a.afterColon = false
	case (b == ':' || b == '=' && a.repair) && a.atKey():
		a.in.take(1)
		a.writeSyntax(":")
		a.afterColon, a.comma = true, false
	case b == '{' || b == '[':
		a.beginElement()
		a.writeArguments(a.in.take(1))
		a.open = append(a.open, b)
		a.comma = false
	case b == '}' || b == ']':
		return a.closeContainer(b)
	case b == ')' && a.inRoundBrackets():
		return a.closeContainer('}')
	case b == '"':
		a.beginElement()
		return a.copyValue(surroundings{}, a.writeArguments, a.token)
	case b == '\'' && a.repair && !a.plainApostrophes:
		return a.singleQuoted()
	default:
		return a.word()
	}
	return a.token
}

func (a *looseArguments) inList() bool { return a.open[len(a.open)-1] == '[' }

func (a *looseArguments) atKey() bool { return !a.afterColon && !a.inList() }

// inRoundBrackets reports whether the innermost open container is the one in round brackets.
func (a *looseArguments) inRoundBrackets() bool { return a.round && len(a.open) == 1 }

func (a *looseArguments) beginElement() {
	if a.comma {
		a.writeSyntax(",")
	}
	a.afterColon, a.comma = false, true
}

// closeContainer lets a brace close the lists left open inside its object, so
// that the call still ends where the model meant it to.
func (a *looseArguments) closeContainer(bracket byte) state {
	a.in.take(1)
	a.writeArguments([]byte{bracket})
	a.afterColon, a.comma = false, true
	if bracket == '}' {
		a.open = a.open[:bytes.LastIndexByte(a.open, '{')]
	} else if a.inList() {
		a.open = a.open[:len(a.open)-1]
	}
	if len(a.open) == 0 {
		return a.then
	}
	return a.token
}

func (a *looseArguments) quoted() state {
	run, marker := a.in.until(gemmaQuote)
	a.writeEscaped(run)
	if marker == "" {
		return nil
	}
	a.in.take(len(marker))
	a.writeSyntax(`"`)
	return a.token
}

func (a *looseArguments) singleQuoted() state {
	var follow []string
	switch {
	case a.atKey():
		follow = []string{":", "=", ",", "}", ")"}
	case a.inList():
		follow = []string{",", "]"}
	case a.inRoundBrackets():
		follow = []string{",", ")", "}"}
	default:
		follow = []string{",", "}"}
	}
	return a.readSingleQuoted(follow, a.breaks, func(written []byte, closed bool) state {
		if !closed && !a.in.exhausted() {
			// The call ended first, so the quote was an apostrophe that begins a word.
			a.plainApostrophes = true
			a.in.unread(slices.Concat([]byte("'"), written))
			return a.token
		}
		a.beginElement()
		a.writeArguments(singleQuotedAsJSON(written, closed))
		return a.token
	})
}

// word reads a key or a value that has no quotes.
func (a *looseArguments) word() state {
	isKey := a.atKey()
	ends := a.wordEnds(isKey)
	a.beginElement()
	var word []byte
	// depth counts the round brackets that the word itself has opened.
	depth := 0
	return func() state {
		for {
			run, end := a.in.until(ends...)
			word = append(word, run...)
			switch {
			case end == "" && !a.in.exhausted():
				return nil
			case end == "(":
				depth++
			case end == ")" && depth > 0:
				depth--
			case end == "," && depth > 0:
			default:
				cut := end == "" || slices.Contains(a.grammar.stops, end)
				a.writeWord(bytes.TrimRight(word, whitespace), isKey, cut)
				return a.token
			}
			word = append(word, a.in.take(1)...)
		}
	}
}

func (a *looseArguments) wordEnds(isKey bool) []string {
	ends := slices.Concat([]string{",", "}", "]"}, a.markers, a.grammar.stops)
	if isKey { // A value may contain colons, as a time or an address does.
		ends = append(ends, ":")
	}
	if isKey && a.repair {
		ends = append(ends, "=")
	}
	if a.inRoundBrackets() {
		ends = append(ends, "(", ")")
	}
	return ends
}

func (a *looseArguments) writeWord(word []byte, isKey, cut bool) {
	if !isKey && a.repair {
		word = literalAsJSON(word, cut)
	}
	if !isKey && (json.Valid(word) || (cut && unfinishedJSON(word))) {
		a.writeArguments(word)
		return
	}
	a.writeSyntax(`"`)
	a.writeEscaped(word)
	if !cut {
		a.writeSyntax(`"`)
	}
}
