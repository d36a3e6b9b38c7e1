package rawformat

import (
	"bytes"
	"encoding/json"
	"slices"
)

const (
	gemmaChannelOpen  = "<|channel>"
	gemmaChannelClose = "<channel|>"
	gemmaCallOpen     = "<|tool_call>"
	gemmaCallClose    = "<tool_call|>"
	gemmaQuote        = `<|"|>`
)

// gemmaCall reads call:name{key:value}, and translates the arguments to JSON.
// Nesting is kept in a slice, so that no depth of it can exhaust the stack.
type gemmaCall struct {
	*Parser
	// open lists the opening bracket of each unclosed container.
	open []byte
	// afterColon says that the next token is a member's value.
	afterColon bool
	// comma says that a comma is due before the next element. Writing it only then
	// repairs both a trailing comma and a missing one.
	comma bool
	// word is the unquoted token so far, and wordEnds is what would end it.
	word     []byte
	wordEnds []string
}

func readGemmaCall(p *Parser, _ string) state {
	c := &gemmaCall{Parser: p}
	return c.prefix
}

func (c *gemmaCall) prefix() state {
	marker, ok := c.gap("call:")
	switch {
	case !ok:
		return nil
	case marker == "":
		return c.notACall()
	}
	c.in.take(len(marker))
	return c.readName(c.afterName)
}

func (c *gemmaCall) afterName(name string) state {
	return func() state {
		marker, ok := c.gap("{", gemmaCallClose)
		switch {
		case !ok:
			return nil
		case marker == "":
			return c.notACall()
		}
		c.startCall(name)
		return c.token
	}
}

func (c *gemmaCall) token() state {
	marker, ok := c.gap(gemmaQuote, gemmaCallClose, gemmaCallOpen)
	switch {
	case !ok:
		return nil
	case marker == gemmaQuote:
		c.beginElement()
		c.in.take(len(marker))
		c.writeSyntax(`"`)
		return c.quoted
	case marker != "":
		return c.closing
	}
	b := c.in.next()
	switch {
	case b == ',':
		c.in.take(1)
		c.afterColon = false
	case b == ':' && c.atKey():
		c.writeArguments(c.in.take(1))
		c.afterColon, c.comma = true, false
	case b == '{' || b == '[':
		c.beginElement()
		c.writeArguments(c.in.take(1))
		c.open = append(c.open, b)
		c.comma = false
	case b == '}' || b == ']':
		return c.closeContainer(b)
	case b == '"':
		c.beginElement()
		return c.copyValue(surroundings{}, c.writeArguments, c.token)
	default:
		return c.beginWord()
	}
	return c.token
}

func (c *gemmaCall) atKey() bool { return !c.afterColon && c.open[len(c.open)-1] == '{' }

func (c *gemmaCall) beginElement() {
	if c.comma {
		c.writeSyntax(",")
	}
	c.afterColon, c.comma = false, true
}

// closeContainer lets a brace close the lists left open inside its object, so
// that the call still ends where the model meant it to.
func (c *gemmaCall) closeContainer(bracket byte) state {
	c.writeArguments(c.in.take(1))
	c.afterColon, c.comma = false, true
	last := len(c.open) - 1
	if bracket == '}' {
		c.open = c.open[:bytes.LastIndexByte(c.open, '{')]
	} else if c.open[last] == '[' {
		c.open = c.open[:last]
	}
	if len(c.open) == 0 {
		return c.closing
	}
	return c.token
}

func (c *gemmaCall) quoted() state {
	run, marker := c.in.until(gemmaQuote)
	c.writeEscaped(run)
	if marker == "" {
		return nil
	}
	c.in.take(len(marker))
	c.writeSyntax(`"`)
	return c.token
}

func (c *gemmaCall) beginWord() state {
	if c.wordEnds == nil {
		c.wordEnds = slices.Concat([]string{":", ",", "}", "]", gemmaQuote, gemmaCallClose, gemmaCallOpen}, c.grammar.stops)
	}
	isKey, ends := c.atKey(), c.wordEnds
	if !isKey {
		ends = ends[1:] // A value may contain colons, as a time or an address does.
	}
	c.beginElement()
	c.word = c.word[:0]
	return func() state {
		run, marker := c.in.until(ends...)
		c.word = append(c.word, run...)
		if marker == "" && !c.in.exhausted() {
			return nil
		}
		word := bytes.TrimRight(c.word, whitespace)
		cut := marker == "" || slices.Contains(c.grammar.stops, marker)
		if !isKey && (json.Valid(word) || (cut && unfinishedJSON(word))) {
			c.writeArguments(word)
			return c.token
		}
		c.writeSyntax(`"`)
		c.writeEscaped(word)
		if !cut {
			c.writeSyntax(`"`)
		}
		return c.token
	}
}

func (c *gemmaCall) closing() state {
	c.endArguments()
	marker, ok := c.gap(gemmaCallClose, "}")
	switch {
	case !ok:
		return nil
	case marker == "}": // One brace too many is a common slip.
		c.in.take(1)
		return c.closing
	case marker == "":
		return c.leaveCall()
	}
	return c.closeCall(marker)
}
