package rawformat

import (
	"slices"
	"strings"
)

// invokeTags is a syntax in which a call begins with a tag like <invoke name="NAME">: DeepSeek's DSML, and MiniMax since M2.
type invokeTags struct {
	// open lists the spellings of that tag, up to its equals sign.
	open []string
	// mentionable says that the tag contains no special token. Outside a section it must then name an offered tool.
	mentionable bool
	// readArguments returns the state that follows the tag.
	readArguments func(p *Parser) state
}

// read returns the state after the opener, which is either the call's tag or its section's.
func (tags *invokeTags) read(p *Parser, opener string) state {
	if slices.Contains(tags.open, opener) {
		return tags.name(p, tags.mentionable)
	}
	return func() state {
		marker, ok := p.gap(tags.open...)
		switch {
		case !ok:
			return nil
		case marker == "":
			return p.notACall()
		}
		p.in.take(len(marker))
		return tags.name(p, false)
	}
}

// name reads the rest of the tag, in which the quotes may be single or absent.
func (tags *invokeTags) name(p *Parser, mustBeOffered bool) state {
	return p.skippingQuotes(p.readName(func(name string) state {
		return p.skippingQuotes(func() state {
			if p.in.next() != '>' || mustBeOffered && !p.tools.offers(name) {
				return p.notACall()
			}
			p.in.take(1)
			p.startCall(name)
			return tags.readArguments(p)
		})
	}))
}

// skippingQuotes takes quotes and spaces, and goes on with at least one byte left at the cursor.
func (p *Parser) skippingQuotes(then state) state {
	return func() state {
		p.in.takeWhile(func(b byte) bool { return b == '"' || b == '\'' || b == ' ' })
		if len(p.in.rest()) == 0 {
			return nil
		}
		return then
	}
}

// readNameAttribute reads the rest of a tag like <parameter name="KEY" string="true">.
func readNameAttribute(c *parameterCall) state {
	return c.readUpTo([]string{">"}, func(tag, _ string) state {
		key, attributes := cutAttributeValue(tag)
		accepts := c.declared(key)
		if _, flag, found := strings.Cut(attributes, "string="); found {
			isString, _ := cutAttributeValue(flag)
			accepts = withStringFlag(accepts, isString == "true")
		}
		return c.beginValue(key, accepts)
	})
}

// cutAttributeValue splits text after the value that it begins with.
func cutAttributeValue(text string) (value, rest string) {
	end := " "
	if strings.HasPrefix(text, `"`) || strings.HasPrefix(text, "'") {
		end, text = text[:1], text[1:]
	}
	value, rest, _ = strings.Cut(text, end)
	return value, rest
}

// withStringFlag follows DSML's statement of whether a value is a string, unless the schema rules that out.
func withStringFlag(declared accepted, isString bool) accepted {
	switch {
	case isString && (declared.types == 0 || declared.types&typeString != 0):
		return accepted{types: typeString}
	case isString:
		return declared
	case declared.types == typeString:
		return accepted{types: typeString | typeNull}
	}
	return accepted{types: typesOtherThanString}
}
