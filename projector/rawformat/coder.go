package rawformat

import "slices"

const (
	functionOpen   = "<function="
	functionClose  = "</function>"
	parameterOpen  = "<parameter="
	parameterClose = "</parameter>"
)

// coderCall reads Qwen3-Coder's tags, and translates the parameters to JSON.
type coderCall struct {
	*Parser
	// marked says that <tool_call> came first. The model often leaves it out,
	// and the block must then name an offered tool and go on like a call.
	marked bool
	name   string
	// awaited lists the opening tags of the declared parameters that have not yet appeared.
	awaited []string
	key     []byte
	value   bareValue
	// lastTag is the latest closing tag in a run that may end the value.
	lastTag string
}

func readCoderCall(p *Parser, opener string) state {
	c := &coderCall{Parser: p, marked: opener == toolOpen}
	if c.marked {
		return c.function
	}
	return c.readName(c.afterName)
}

func (c *coderCall) function() state {
	marker, ok := c.gap(functionOpen)
	switch {
	case !ok:
		return nil
	case marker == "" && c.repair:
		return newHermesCalls(c.Parser).first
	case marker == "":
		return c.notACall()
	}
	c.in.take(len(marker))
	return c.readName(c.afterName)
}

func (c *coderCall) afterName(name string) state {
	if c.atRoundCall(name) {
		c.startCall(name)
		return c.readRoundArguments([]string{functionClose, toolClose, toolOpen}, c.skipping(">", c.closing))
	}
	if c.in.next() != '>' || (!c.marked && !c.tools.offers(name)) {
		return c.notACall()
	}
	c.in.take(1)
	c.name, c.awaited = name, nil
	for _, key := range c.tools.parameters(name).names {
		c.awaited = append(c.awaited, parameterOpen+key+">")
	}
	if c.marked {
		c.startCall(name)
	}
	return c.firstParameter
}

func (c *coderCall) firstParameter() state {
	marker, ok := c.gap(parameterOpen, functionClose, toolClose, toolOpen)
	if !ok {
		return nil
	}
	if !c.call.started {
		hasJSON := c.repair && c.in.next() == '{' // as Llama 3.1 writes this tag
		if marker != parameterOpen && marker != functionClose && !hasJSON {
			return c.notACall()
		}
		c.startCall(c.name)
	}
	if marker == parameterOpen {
		return c.beginParameter("{")
	}
	// No parameters, or arguments in some other notation, which pass as written.
	return c.readArguments(surroundings{breaks: []string{functionClose, toolClose, toolOpen}}, c.closing)
}

func (c *coderCall) beginParameter(separator string) state {
	c.in.take(len(parameterOpen))
	c.writeSyntax(separator + `"`)
	c.key = c.key[:0]
	return c.readKey
}

func (c *coderCall) readKey() state {
	run, marker := c.in.until(">", "\n")
	c.key = append(c.key, run...)
	c.writeEscaped(run)
	if marker == "" {
		return nil
	}
	if marker == ">" {
		c.in.take(1)
	}
	c.writeSyntax(`":`)
	if i := slices.Index(c.awaited, parameterOpen+string(c.key)+">"); i >= 0 {
		c.awaited = slices.Delete(c.awaited, i, i+1)
	}
	c.value = bareValue{Parser: c.Parser, padded: true, accepts: c.tools.parameters(c.name).of(string(c.key))}
	return c.readValue
}

func (c *coderCall) readValue() state {
	run, marker := c.in.until(parameterClose, functionClose, parameterOpen)
	c.value.write(run)
	switch marker {
	case "":
		if c.in.exhausted() {
			c.value.cut()
		}
		return nil
	case parameterOpen:
		return c.unclosedValue
	}
	c.in.startBuffering()
	c.in.take(len(marker))
	c.lastTag = marker
	return c.closingTags
}

// unclosedValue decides whether an opening tag inside a value shows that the
// model forgot </parameter>. It must start a line and name an awaited parameter.
func (c *coderCall) unclosedValue() state {
	if c.value.newline {
		tag, ok := c.in.peek(c.awaited...)
		if !ok {
			return nil
		}
		if tag != "" {
			c.value.end()
			return c.beginParameter(",")
		}
	}
	c.value.write(c.in.take(len(parameterOpen)))
	return c.readValue
}

// closingTags decides whether closing tags end the value or are part of it.
// Values are unquoted, so only what follows can tell. </parameter> counts before
// another parameter or </function>. A run that lacks one of the usual tags
// counts if it reaches </tool_call> and no more than another call follows.
func (c *coderCall) closingTags() state {
	c.in.skipSpace()
	var follow []string
	switch c.lastTag {
	case parameterClose:
		follow = []string{parameterOpen, functionClose, toolClose}
	case functionClose:
		follow = []string{toolClose}
	case toolClose:
		follow = []string{toolOpen}
	}
	follow = append(follow, c.grammar.stops...)
	if c.lastTag == parameterClose && c.in.endsInside(follow...) {
		c.in.take(len(c.in.rest()))
	}
	marker, ok := c.in.peek(follow...)
	switch {
	case !ok && !c.in.ended:
		return nil
	case marker == toolClose:
		c.lastTag = marker
		fallthrough
	case slices.Contains(c.grammar.stops, marker):
		c.in.take(len(marker))
		return c.closingTags
	case ok && marker == "", c.lastTag == functionClose:
		c.value.write(c.in.stopBuffering())
		return c.readValue
	}
	c.in.stopBuffering()
	c.value.end()
	switch {
	case marker == parameterOpen:
		return c.beginParameter(",")
	case marker == functionClose:
		c.writeSyntax("}")
		return c.closing
	case c.lastTag == toolClose:
		c.writeSyntax("}")
		return c.closeCall("")
	}
	return nil
}

func (c *coderCall) closing() state {
	c.endArguments()
	marker, ok := c.gap(functionClose, toolClose, functionOpen)
	switch {
	case !ok:
		return nil
	case marker == functionClose:
		c.in.take(len(marker))
		return c.closing
	case marker == functionOpen:
		c.openBlock(marker)
		return c.readName(c.afterName)
	case marker == toolClose:
		return c.closeCall(marker)
	}
	return c.leaveCall()
}
