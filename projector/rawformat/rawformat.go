// Package rawformat splits a model's raw text into reasoning, answer text and
// tool calls, incrementally and in linear time. How the text is chunked changes
// only where adjacent pieces of one kind are divided.
//
// It sees text and nothing else. It may not decide a status, assign an id, read
// a clock, use randomness, do I/O or import the rest of the project.
package rawformat

import (
	"encoding/json"
	"fmt"
	"strings"
)

// Start says where the prompt left the model.
type Start uint8

const (
	// StartTurn is a fresh turn in which the prompt opened no thought.
	StartTurn Start = iota
	// StartThought is inside a thought: the prompt opened it, or a cut thought
	// is being continued. A format without thoughts reads it as StartTurn.
	StartThought
	// StartAnswer is inside the answer text: a cut answer is being continued,
	// so leading whitespace is kept.
	StartAnswer
	// StartUnknown is a fresh turn in which the prompt may have opened a thought.
	// Text that begins with no marker is buffered until it shows which it is.
	StartUnknown
)

// Ending says why the text ended. It matters only where the text alone can be read in two ways.
type Ending uint8

const (
	// EndingUnknown is for a caller that cannot tell.
	EndingUnknown Ending = iota
	// EndingFinished says that the model ended its turn.
	EndingFinished
	// EndingCut says that the model would have gone on.
	EndingCut
)

// Tool is a function that the request offered to the model.
type Tool struct {
	Name string
	// Parameters is the JSON Schema of the arguments. It decides the types of
	// values in a format that writes none, and may be empty.
	Parameters json.RawMessage
}

// Options is what a parser must know about the request.
type Options struct {
	// Tools are the functions offered. With none, call markers are text.
	Tools []Tool
	Start Start
	// Continued says that the text continues earlier text in the middle of an
	// item, so its leading whitespace is data.
	Continued bool
	// Repair also reads what models write in place of their format's own syntax:
	// round brackets, single quotes, Python's literals, a related model's calls,
	// a call just before a thought's closing marker, and an answer in a thought
	// that the prompt opened. It is also needed for the calls of deepseek-r1.
	Repair bool
}

// Kind says what a Piece is.
type Kind uint8

const (
	// Text is the next fragment of the answer.
	Text Kind = iota
	// Reasoning is the next fragment of a thought.
	Reasoning
	// TextEnd says that the answer's own closing marker arrived. An end-of-turn
	// token is not one.
	TextEnd
	// ReasoningEnd says that a thought's own closing marker arrived, even if
	// the thought was empty.
	ReasoningEnd
	// CallStart opens a call. The piece's text is the whole function name.
	CallStart
	// CallArguments is the next fragment of the open call's JSON arguments.
	CallArguments
	// CallEnd says that the call's own closing marker arrived. Without one, the
	// next item or the ending closes the call.
	CallEnd
	// CallCut says that the text ended before the open call's arguments were
	// whole, or before they began. It is only ever the last piece of a Flush.
	CallCut
	// Commentary says that the text which follows is a remark on the way to the answer.
	Commentary
)

// String returns the name of the constant.
func (k Kind) String() string {
	names := [...]string{"Text", "Reasoning", "TextEnd", "ReasoningEnd", "CallStart", "CallArguments", "CallEnd", "CallCut", "Commentary"}
	if int(k) >= len(names) {
		return fmt.Sprintf("Kind(%d)", uint8(k))
	}
	return names[k]
}

// Piece is one step of the parsed output. A fragment is never empty.
type Piece struct {
	Kind Kind
	Text string
}

// A state consumes what it can and returns the state to run next, or nil to be
// run again when there is more input. It may leave unread only the possible
// start of a marker, which is what keeps parsing linear.
type state func() state

// Parser parses the text of one generation. It is not safe for concurrent use.
type Parser struct {
	grammar *grammar
	tools   toolset
	repair  bool
	// ending is set while the parser is being flushed.
	ending Ending
	in     input
	out    output
	call   call
	state  state
	// prose reads what lies between calls.
	prose proseReader
}

// proseReader is the part of a format that reads thoughts and answer text.
type proseReader interface {
	// lead is the state before an item has begun.
	lead() state
	// undecided is the first state when the prompt may have opened a thought.
	undecided() state
	// promptThought is the first state when the prompt has opened a thought.
	promptThought() state
	// thought is the state inside a thought.
	thought() state
	// answer is the state inside the answer text.
	answer() state
}

// New returns a parser for one of the formats that Names lists.
func New(format string, o Options) (*Parser, error) {
	g := findGrammar(format)
	if g == nil {
		return nil, fmt.Errorf("unknown raw format %q: use one of %s", format, strings.Join(Names(), ", "))
	}
	if o.Repair {
		g.callOpen = append(g.callOpen, g.repairOpen...)
	}
	p := newParser(g, newToolset(o.Tools), o.Repair)
	inThought := o.Start == StartThought && g.thoughtClose != ""
	switch {
	case inThought && o.Continued:
		p.state = p.prose.thought
	case inThought:
		p.state = p.prose.promptThought
	case o.Start == StartAnswer || o.Continued:
		p.state = p.prose.answer
	case o.Start == StartUnknown && g.thoughtClose != "":
		p.state = p.prose.undecided
	}
	return p, nil
}

func newParser(g *grammar, tools toolset, repair bool) *Parser {
	p := &Parser{grammar: g, tools: tools, repair: repair}
	p.prose = g.prose(p)
	p.state = p.prose.lead
	return p
}

// Feed parses the next stretch of text and returns what has become certain. It
// splits no UTF-8 character that it was given whole. The next call may reuse
// the returned slice.
func (p *Parser) Feed(text string) []Piece {
	p.in.add(text)
	p.run()
	return p.out.drain()
}

// Flush ends the text and returns all that was buffered. Text fed afterwards is
// read as more of the answer. The next call may reuse the returned slice.
func (p *Parser) Flush() []Piece { return p.FlushAt(EndingUnknown) }

// FlushAt is Flush for a caller that knows why the text ended.
func (p *Parser) FlushAt(ending Ending) []Piece {
	p.in.ended, p.ending = true, ending
	p.run()
	p.abandonCall()
	p.out.releasePadding()
	p.in, p.ending = input{}, EndingUnknown
	p.state = p.prose.answer
	return p.out.drain()
}

// run steps through states until one needs more input.
func (p *Parser) run() {
	for {
		next := p.state()
		if next == nil {
			return
		}
		p.state = next
	}
}

// gap skips whitespace and end-of-turn tokens, then peeks at what follows.
// Passing over those tokens makes the result the same whether or not the engine
// strips them.
func (p *Parser) gap(markers ...string) (marker string, ok bool) {
	for {
		p.in.skipSpace()
		// Half a marker after a call has begun is that call's syntax. As text
		// it would open a message, and so close the call.
		inCall := p.call.started || p.call.name != ""
		if inCall && (p.in.endsInside(markers...) || p.in.endsInside(p.grammar.stops...)) {
			p.in.drop(len(p.in.rest()))
		}
		stop, ok := p.in.peek(p.grammar.stops...)
		if !ok {
			return "", false
		}
		if stop == "" {
			return p.in.peek(markers...)
		}
		p.in.drop(len(stop))
	}
}

// skipping takes the marker if it comes next, and goes on either way.
func (p *Parser) skipping(marker string, then state) state {
	return func() state {
		found, ok := p.gap(marker)
		if !ok {
			return nil
		}
		p.in.take(len(found))
		return then
	}
}

// readUpTo buffers the text before the first of the ends, takes that end, and passes both to then.
func (p *Parser) readUpTo(ends []string, then func(text, end string) state) state {
	var text []byte
	return func() state {
		run, end := p.in.until(ends...)
		text = append(text, run...)
		if end == "" {
			return nil
		}
		p.in.take(len(end))
		return then(string(text), end)
	}
}
