package rawformat

import "strings"

const (
	// m3Token is the special token that stands before each tag of MiniMax M3's calls.
	m3Token      = "]<]minimax[>["
	m3OpeningTag = m3Token + "<"
	m3ClosingTag = m3Token + "</"
	m3InvokeOpen = m3Token + "<invoke name="
	m3InvokeEnd  = m3Token + "</invoke>"
	m3ThinkOpen  = "<mm:think>"
	m3ThinkClose = "</mm:think>"
)

var m3Invoke = &invokeTags{open: []string{m3InvokeOpen}, readArguments: readElements}

// An element is a value between tags that bear its key, or "item" in a list.
type element struct {
	name    string
	accepts accepted
	// closer is JSON's closing bracket, once the element has proved to be an object or a list.
	closer string
	// members is set for an object, and items for a list.
	members *parameters
	items   accepted
}

// elementCall translates nested elements to JSON. Nesting is kept in a slice, so that no depth of it can exhaust the stack.
type elementCall struct {
	*Parser
	root *schema
	// open lists the unclosed elements. The first is the call itself.
	open  []element
	value bareValue
}

func readElements(p *Parser) state {
	arguments := p.tools.parameters(p.call.name)
	c := &elementCall{Parser: p, root: arguments.root, open: []element{{name: "invoke", members: arguments}}}
	return c.tag
}

func (c *elementCall) innermost() *element { return &c.open[len(c.open)-1] }

func (c *elementCall) tag() state {
	marker, ok := c.gap(m3ClosingTag, m3OpeningTag)
	switch {
	case !ok:
		return nil
	case marker == "":
		// Text outside any element passes as written, so that a broken call does not look like a good one.
		return c.readArguments(surroundings{breaks: []string{m3InvokeEnd}}, c.finishCall(m3InvokeEnd))
	}
	c.in.take(len(marker))
	return c.readUpTo([]string{">"}, func(name, _ string) state {
		if marker == m3ClosingTag {
			return c.closeElement(name)
		}
		return c.openElement(name)
	})
}

func (c *elementCall) openElement(name string) state {
	parent := c.innermost()
	if parent.closer == "" {
		c.beginContainer(parent, name)
	} else {
		c.writeSyntax(",")
	}
	child := element{name: name, accepts: parent.items}
	if parent.members != nil {
		child.accepts = parent.members.of(name)
		c.writeKey(name)
	}
	c.open = append(c.open, child)
	c.in.startBuffering()
	return c.content
}

// beginContainer decides between a list and an object. The name of the first child decides where the schema does not.
func (c *elementCall) beginContainer(e *element, firstChild string) {
	containers := e.accepts.types & (typeArray | typeObject)
	isArguments := len(c.open) == 1
	if !isArguments && (containers == typeArray || containers != typeObject && firstChild == "item") {
		c.writeSyntax("[")
		e.closer, e.items = "]", e.accepts.items(c.root)
		return
	}
	c.writeSyntax("{")
	e.closer = "}"
	if !isArguments {
		e.members = e.accepts.members(c.root)
	}
}

// content is the state after an opening tag. It buffers whitespace, which is data unless a child follows.
func (c *elementCall) content() state {
	c.in.skipSpace()
	marker, ok := c.in.peek(m3ClosingTag, m3OpeningTag)
	if !ok {
		return nil
	}
	space := c.in.stopBuffering()
	if marker == m3OpeningTag {
		return c.tag
	}
	accepts := c.innermost().accepts
	c.value = bareValue{Parser: c.Parser, accepts: accepts}
	if marker == m3ClosingTag && accepts.types&typeString == 0 {
		c.value.write(emptyValue(accepts.types))
	}
	c.value.write(space)
	return c.text
}

// emptyValue returns what an element with no content stands for, given that it is no string.
func emptyValue(types jsonTypes) []byte {
	switch {
	case types&typeArray != 0:
		return []byte("[]")
	case types&typeObject != 0:
		return []byte("{}")
	case types&typeNull != 0:
		return []byte("null")
	}
	return nil
}

// text reads a value that has no children. Any tag ends it, since the model has no way to mention one.
func (c *elementCall) text() state {
	run, marker := c.in.until(m3ClosingTag, m3OpeningTag)
	c.value.write(run)
	if marker == "" {
		if c.in.exhausted() {
			c.value.cut()
		}
		return nil
	}
	c.value.end()
	if marker == m3OpeningTag { // the model forgot the closing tag
		c.open = c.open[:len(c.open)-1]
	}
	return c.tag
}

func (c *elementCall) closeElement(name string) state {
	name = strings.TrimSpace(name)
	endsCall := name == "invoke" && (len(c.open) == 1 || c.innermost().name != name)
	if !endsCall {
		if len(c.open) > 1 {
			c.closeInnermost()
		}
		return c.tag
	}
	for len(c.open) > 0 {
		c.closeInnermost()
	}
	c.endArguments()
	return c.closeCall("")
}

func (c *elementCall) closeInnermost() {
	c.writeSyntax(c.innermost().closer)
	c.open = c.open[:len(c.open)-1]
}
