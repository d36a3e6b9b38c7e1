package rawformat

const (
	mistralThinkOpen  = "[THINK]"
	mistralThinkClose = "[/THINK]"
	mistralCalls      = "[TOOL_CALLS]"
	mistralCallID     = "[CALL_ID]"
	mistralArgs       = "[ARGS]"
)

// mistralCall reads name[CALL_ID]id[ARGS]{...}, in which both markers are optional.
type mistralCall struct {
	*Parser
	name string
}

func readMistralCalls(p *Parser, _ string) state {
	return func() state {
		if _, ok := p.gap(); !ok {
			return nil
		}
		if b := p.in.next(); b == '[' || b == '{' {
			return newJSONCalls(p).first
		}
		return p.readName(func(name string) state {
			return (&mistralCall{p, name}).afterName
		})
	}
}

func (c *mistralCall) afterName() state {
	marker, ok := c.gap(mistralArgs, mistralCallID, "{", mistralCalls)
	switch {
	case !ok:
		return nil
	case c.atRoundCall(c.name):
	case marker == "", marker == mistralCalls && !c.tools.offers(c.name):
		return c.notACall()
	}
	c.startCall(c.name)
	if marker == mistralCallID {
		c.in.take(len(marker))
		return c.id
	}
	return c.arguments
}

// id skips the model's own call id, since ids derive from the response's.
func (c *mistralCall) id() state {
	c.in.takeWhile(isNameByte)
	if len(c.in.rest()) == 0 {
		return nil
	}
	return c.arguments
}

func (c *mistralCall) arguments() state {
	marker, ok := c.gap(mistralArgs)
	if !ok {
		return nil
	}
	c.in.take(len(marker))
	return c.readArguments(surroundings{breaks: c.grammar.callOpen}, c.leaveCall)
}
