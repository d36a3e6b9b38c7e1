package rawformat

import "strings"

const (
	gemmaChannelOpen  = "<|channel>"
	gemmaChannelClose = "<channel|>"
	gemmaCallOpen     = "<|tool_call>"
	gemmaCallClose    = "<tool_call|>"
	gemmaQuote        = `<|"|>`
)

// gemmaCall reads call:name{key:value}.
type gemmaCall struct{ *Parser }

func readGemmaCall(p *Parser, _ string) state { return gemmaCall{p}.prefix }

func (c gemmaCall) prefix() state {
	marker, ok := c.gap("call:")
	switch {
	case !ok:
		return nil
	case marker == "" && c.repair:
		return c.readName(c.withoutPrefix)
	case marker == "":
		return c.notACall()
	}
	c.in.take(len(marker))
	return c.readName(c.afterName)
}

// withoutPrefix accepts a call that lacks "call:", or has only its colon, if it names an offered tool.
func (c gemmaCall) withoutPrefix(name string) state {
	name = strings.TrimPrefix(name, ":")
	if !c.tools.offers(name) {
		return c.notACall()
	}
	return c.afterName(name)
}

func (c gemmaCall) afterName(name string) state {
	breaks := []string{gemmaCallClose, gemmaCallOpen}
	return func() state {
		marker, ok := c.gap("{", gemmaCallClose)
		switch {
		case !ok:
			return nil
		case c.repair && c.in.next() == '(':
			c.startCall(name)
			return c.readRoundArguments(breaks, c.closing)
		case marker == "":
			return c.notACall()
		}
		c.startCall(name)
		return newLooseArguments(c.Parser, breaks, c.closing).token
	}
}

func (c gemmaCall) closing() state {
	c.endArguments()
	marker, ok := c.gap(gemmaCallClose, "}")
	switch {
	case !ok:
		return nil
	case marker == "}", c.repair && c.in.next() == ')': // One bracket too many is a common slip.
		c.in.take(1)
		return c.closing
	case marker == "":
		return c.leaveCall()
	}
	return c.closeCall(marker)
}
