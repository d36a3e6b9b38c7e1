package rawformat

import (
	"encoding/json"
	"strings"
)

// jsonCalls reads calls written as {"name": ..., "arguments": ...}, one or
// several to a block: Hermes, Llama 3, MiniMax M1 and the older Mistral form.
type jsonCalls struct {
	*Parser
	around surroundings
	// closer is the block's closing marker, if it has one.
	closer string
	// marked says that a marker came before the object. Without one the object may be
	// an answer in JSON, and has to look like nothing but a call.
	marked bool
	inList bool
}

func readHermesCalls(p *Parser, opener string) state {
	if p.repair {
		// Later Qwen models write tags after the same opener. That reader hands anything else to this one.
		return readCoderCall(p, opener)
	}
	return newHermesCalls(p).first
}

func newHermesCalls(p *Parser) *jsonCalls { return newEnclosedCalls(p, toolOpen, toolClose) }

// newEnclosedCalls serves the formats whose calls stand between two markers.
func newEnclosedCalls(p *Parser, opener, closer string) *jsonCalls {
	return &jsonCalls{Parser: p, marked: true, closer: closer, around: surroundings{
		breaks:       []string{closer, opener},
		stringBreaks: []string{"}\n" + closer},
		wrapped:      true,
	}}
}

func readLlamaCalls(p *Parser, opener string) state {
	c := newJSONCalls(p)
	switch opener {
	case pythonTag:
		return c.first
	case functionOpen:
		return readCoderCall(p, opener)
	}
	c.marked = false
	return c.member
}

// newJSONCalls serves the formats whose calls have no closing marker.
func newJSONCalls(p *Parser) *jsonCalls {
	return &jsonCalls{Parser: p, marked: true, around: surroundings{breaks: p.grammar.callOpen, wrapped: true}}
}

func (c *jsonCalls) first() state {
	marker, ok := c.gap(c.around.breaks...)
	switch {
	case !ok:
		return nil
	case marker == "" && c.in.next() == '[' && !c.inList:
		c.inList = true
		c.in.take(1)
		return c.first
	case c.in.next() == '{':
		c.in.take(1)
		return c.member
	case c.repair:
		return c.readName(c.roundCall)
	}
	return c.notACall()
}

// roundCall reads name(key=value) in place of an object.
func (c *jsonCalls) roundCall(name string) state {
	if !c.tools.offers(name) {
		name = strings.TrimSuffix(name, ".call") // as Llama 3 calls its built-in tools
	}
	if !c.atRoundCall(name) {
		return c.notACall()
	}
	c.startCall(name)
	return c.readRoundArguments(c.around.breaks, c.endObject)
}

// member is the state inside the wrapper object, before a key.
func (c *jsonCalls) member() state {
	marker, ok := c.gap(c.around.breaks...)
	switch {
	case !ok:
		return nil
	case marker != "":
		return c.endObject()
	}
	switch c.in.next() {
	case ',':
		c.in.take(1)
		return c.member
	case '}':
		c.in.take(1)
		return c.endObject()
	case '"':
		return c.readString(c.afterKey)
	}
	switch {
	case c.repair && c.in.next() == '\'':
		return c.readString(c.afterKey)
	case !c.call.started:
		return c.notACall()
	case c.call.whole:
		return c.afterObject
	}
	// Whatever stands here is the model's attempt at arguments. Skipping it
	// would make a broken call look like a good one that takes none.
	return c.readArguments(c.around, c.member)
}

// readString reads the value at the cursor. Anything but a string is read as "".
func (c *jsonCalls) readString(then func(string) state) state {
	var raw []byte
	return c.copyValue(c.around, func(b []byte) { raw = append(raw, b...) }, func() state {
		var s string
		if json.Unmarshal(raw, &s) != nil {
			s = ""
		}
		return then(s)
	})
}

func (c *jsonCalls) afterKey(key string) state {
	isArguments := key == "arguments" || key == "parameters" || key == "args"
	if !c.marked && !c.call.started && !isArguments && key != "name" && key != "type" && key != "id" {
		return c.notACall()
	}
	return func() state {
		for {
			if _, ok := c.gap(c.around.breaks...); !ok {
				return nil
			}
			if c.in.next() != ':' {
				break
			}
			c.in.take(1)
		}
		switch {
		case key == "name" && !c.call.started:
			return c.readString(c.named)
		case isArguments && !c.call.whole:
			if !c.call.started && c.call.name != "" {
				c.startCall(c.call.name)
			}
			return c.readArguments(c.around, c.member)
		}
		return c.copyValue(c.around, func([]byte) {}, c.member)
	}
}

func (c *jsonCalls) named(name string) state {
	switch {
	case name == "", !c.marked && !c.tools.offers(name):
		return c.notACall()
	case c.marked, c.call.whole:
		c.startCall(name)
	default:
		c.call.name = name
	}
	return c.member
}

func (c *jsonCalls) endObject() state {
	if !c.call.started {
		if c.call.name == "" {
			return c.notACall()
		}
		c.startCall(c.call.name)
	}
	c.endArguments()
	return c.afterObject
}

// afterObject buffers a separator, which is text unless more of the block follows.
func (c *jsonCalls) afterObject() state {
	marker, ok := c.gap(c.around.breaks...)
	if !ok {
		return nil
	}
	separated := c.in.buffering
	b := c.in.next()
	switch {
	case marker != "" && marker == c.closer:
		c.in.stopBuffering()
		return c.closeCall(marker)
	case marker != "":
		c.in.stopBuffering()
		return c.leaveCall()
	case b == '{':
		if !separated {
			c.in.startBuffering()
		}
		c.call = call{}
		c.in.take(1)
		return c.member
	case b == ']' && c.inList:
		c.in.stopBuffering()
		c.inList, c.marked = false, false
	case separated && c.repair:
		c.call = call{}
		return c.readName(c.roundCall)
	case separated:
		return c.notACall()
	case b == ',' || b == ';':
		c.in.startBuffering()
	case b != '}': // One brace too many is a common slip, and is passed over.
		return c.leaveCall()
	}
	c.in.take(1)
	return c.afterObject
}
