package rawformat

import "strings"

const (
	glmKeyOpen    = "<arg_key>"
	glmKeyClose   = "</arg_key>"
	glmValueOpen  = "<arg_value>"
	glmValueClose = "</arg_value>"
)

var glmParameters = &parameterTags{
	keyOpen:    []string{glmKeyOpen},
	valueClose: []string{glmValueClose},
	callClose:  []string{toolClose},
	readKey:    readGLMKey,
}

// readGLMCall reads a name and its parameters. GLM 4.5 and 4.6 put each tag on a line of its own, and later ones do not.
func readGLMCall(p *Parser, _ string) state {
	return func() state {
		if _, ok := p.gap(); !ok {
			return nil
		}
		if p.in.next() == '{' {
			return newHermesCalls(p).first
		}
		return p.readName(func(name string) state { return afterGLMName(p, name) })
	}
}

func afterGLMName(p *Parser, name string) state {
	return func() state {
		marker, ok := p.gap(glmKeyOpen, toolClose)
		if !ok {
			return nil
		}
		otherNotation := p.atRoundCall(name) || p.in.next() == '{' && p.tools.offers(name)
		if marker == "" && !otherNotation {
			return p.notACall()
		}
		p.startCall(name)
		return glmParameters.read(p)
	}
}

// readGLMKey passes over a tag that the model repeats, and lets it leave out either tag between the key and the value.
func readGLMKey(c *parameterCall) state {
	return c.readUpTo([]string{glmKeyClose, glmValueOpen}, func(key, end string) state {
		key = strings.Trim(strings.ReplaceAll(key, glmKeyOpen, ""), whitespace)
		value := c.beginValue(key, c.declared(key))
		if end == glmValueOpen {
			return value
		}
		return c.skipping(glmKeyClose, c.skipping(glmValueOpen, value))
	})
}
