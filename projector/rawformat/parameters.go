package rawformat

import "slices"

// parameterTags is a syntax in which each argument is a key and an unquoted value, set off by tags.
type parameterTags struct {
	keyOpen, valueClose, callClose []string
	// readKey returns the state that follows keyOpen. That state goes on with the call's beginValue.
	readKey func(c *parameterCall) state
}

// parameterCall translates the parameters of a call that has started to JSON.
type parameterCall struct {
	*Parser
	*parameterTags
	// next lists the tags that may follow the name or a parameter.
	next  []string
	value bareValue
}

func (tags *parameterTags) read(p *Parser) state {
	c := &parameterCall{Parser: p, parameterTags: tags, next: slices.Concat(tags.keyOpen, tags.callClose)}
	return c.first
}

func (c *parameterCall) first() state {
	marker, ok := c.gap(c.next...)
	switch {
	case !ok:
		return nil
	case slices.Contains(c.keyOpen, marker):
		return c.beginKey(marker, "{")
	}
	// No parameters, or arguments in some other notation.
	return c.readArguments(surroundings{breaks: c.callClose}, c.finishCall(c.callClose...))
}

func (c *parameterCall) beginKey(tag, separator string) state {
	c.in.take(len(tag))
	c.writeSyntax(separator)
	return c.readKey(c)
}

// declared returns what the tool's schema allows for a parameter.
func (c *parameterCall) declared(key string) accepted { return c.tools.parameters(c.call.name).of(key) }

func (c *parameterCall) beginValue(key string, accepts accepted) state {
	c.writeKey(key)
	c.value = bareValue{Parser: c.Parser, accepts: accepts}
	return c.readValue
}

func (c *parameterCall) readValue() state {
	run, marker := c.in.until(c.valueClose...)
	c.value.write(run)
	if marker == "" {
		if c.in.exhausted() {
			c.value.cut()
		}
		return nil
	}
	c.in.startBuffering()
	c.in.take(len(marker))
	return c.afterValue
}

// afterValue decides whether a closing tag ends the value or is part of it. Values are
// unquoted, so only what follows can tell: another parameter, the call's closing tag, or nothing.
func (c *parameterCall) afterValue() state {
	c.in.skipSpace()
	follow := slices.Concat(c.next, c.grammar.stops)
	if c.in.endsInside(follow...) {
		c.in.take(len(c.in.rest()))
	}
	marker, ok := c.in.peek(follow...)
	switch {
	case !ok && !c.in.ended:
		return nil
	case slices.Contains(c.grammar.stops, marker):
		c.in.take(len(marker))
		return c.afterValue
	case ok && marker == "":
		c.value.write(c.in.stopBuffering())
		return c.readValue
	}
	c.in.stopBuffering()
	c.value.end()
	switch {
	case !ok:
		return nil
	case slices.Contains(c.keyOpen, marker):
		return c.beginKey(marker, ",")
	}
	c.writeSyntax("}")
	return c.finishCall(c.callClose...)
}
