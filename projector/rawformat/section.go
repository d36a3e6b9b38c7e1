package rawformat

import (
	"slices"
	"strings"
)

const (
	deepSeekStop = "<｜end▁of▁sentence｜>"
	codeFence    = "```"
)

// A section is a syntax in which markers enclose a turn's calls, and each call is a
// header, a separator and JSON arguments between markers of its own.
type section struct {
	// The first of each list is the model's own token. The others are misspellings of it.
	sectionOpen, sectionClose      []string
	callOpen, separator, callClose string
	// function returns the name of the function that a header calls.
	function func(header string) string
}

// deepSeekSection has two forms. V3.1 writes the name, the separator and the arguments.
// V3 and R1 write the word "function", the separator, the name, and the arguments in a code fence.
var deepSeekSection = &section{
	sectionOpen:  []string{"<｜tool▁calls▁begin｜>", "<｜tool_calls_begin｜>", "<｜tool calls begin｜>", "<｜tool▁calls｜>"},
	sectionClose: []string{"<｜tool▁calls▁end｜>", "<｜tool_calls_end｜>", "<｜tool calls end｜>"},
	callOpen:     "<｜tool▁call▁begin｜>",
	separator:    "<｜tool▁sep｜>",
	callClose:    "<｜tool▁call▁end｜>",
	function:     func(header string) string { return header },
}

var kimiSection = &section{
	sectionOpen:  []string{"<|tool_calls_section_begin|>", "<|tool_call_section_begin|>"},
	sectionClose: []string{"<|tool_calls_section_end|>", "<|tool_call_section_end|>"},
	callOpen:     "<|tool_call_begin|>",
	separator:    "<|tool_call_argument_begin|>",
	callClose:    "<|tool_call_end|>",
	function:     kimiFunction,
}

// kimiFunction returns the name in a call id of the form functions.NAME:N, which may lack either end.
func kimiFunction(id string) string {
	name := strings.TrimPrefix(id, "functions.")
	if withoutNumber, numbered := strings.CutSuffix(strings.TrimRight(name, "0123456789"), ":"); numbered {
		return withoutNumber
	}
	return name
}

// openers includes a call's own, since models sometimes leave the section's out.
func (s *section) openers() []string { return slices.Concat(s.sectionOpen, []string{s.callOpen}) }

func (s *section) tokens() []string {
	return []string{s.sectionOpen[0], s.sectionClose[0], s.callOpen, s.separator, s.callClose}
}

func (s *section) read(p *Parser, _ string) state {
	c := &sectionCall{Parser: p, section: s}
	return c.header
}

// sectionCall reads one call of a section.
type sectionCall struct {
	*Parser
	*section
	name string
}

func (c *sectionCall) header() state {
	marker, ok := c.gap(c.callOpen)
	switch {
	case !ok:
		return nil
	case marker != "":
		c.in.take(len(marker))
		return c.header
	}
	return c.readName(func(header string) state {
		c.name = c.function(header)
		if c.tools.offers(c.name) {
			c.call.name = c.name
		}
		return c.afterHeader
	})
}

func (c *sectionCall) afterHeader() state {
	marker, ok := c.gap(c.separator, c.callClose, codeFence, "{", "(")
	switch {
	case !ok:
		return nil
	case marker == "", c.name == "", marker != c.separator && !c.tools.offers(c.name):
		return c.notACall()
	case marker == c.separator:
		c.in.take(len(marker))
		if c.name == "function" {
			return c.afterWordFunction
		}
	}
	return c.start(c.name)
}

// afterWordFunction tells the older DeepSeek form from a call to a tool that is named "function".
func (c *sectionCall) afterWordFunction() state {
	if _, ok := c.gap(); !ok {
		return nil
	}
	if !isNameByte(c.in.next()) && c.tools.offers(c.name) {
		return c.start(c.name)
	}
	return c.readName(c.start)
}

func (c *sectionCall) start(name string) state {
	c.startCall(name)
	return c.arguments
}

func (c *sectionCall) arguments() state {
	marker, ok := c.gap(c.separator, codeFence+"json", codeFence)
	switch {
	case !ok:
		return nil
	case marker != "":
		c.in.take(len(marker))
		return c.arguments
	}
	breaks := slices.Concat([]string{c.callClose, c.callOpen, codeFence}, c.sectionClose)
	// One brace too many is a common slip.
	closing := c.skipping("}", c.skipping(codeFence, c.finishCall(c.callClose)))
	return c.readArguments(surroundings{breaks: breaks}, closing)
}
