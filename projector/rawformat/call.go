package rawformat

import (
	"encoding/json"
	"slices"
	"unicode/utf8"
)

// call is the block being read. Until it has started, the input buffers its text,
// so that it can still come out as part of the answer.
type call struct {
	// name is set ahead of the start if it names an offered tool. That is
	// evidence enough for a call if the text ends there.
	name    string
	started bool
	// whole says that the model finished the arguments, well formed or not.
	whole     bool
	arguments []byte
}

// openBlock takes an opener and begins buffering what may be a call.
func (p *Parser) openBlock(opener string) {
	p.call = call{}
	p.in.startBuffering()
	p.in.take(len(opener))
}

// startCall commits to a call: from here on nothing goes back to being text.
func (p *Parser) startCall(name string) {
	p.in.stopBuffering()
	p.call.name, p.call.started = name, true
	p.out.mark(CallStart, name)
	p.out.write(CallArguments, p.call.arguments)
}

func (p *Parser) writeArguments(text []byte) {
	p.call.arguments = append(p.call.arguments, text...)
	if p.call.started {
		p.out.write(CallArguments, text)
	}
}

func (p *Parser) writeSyntax(text string) { p.writeArguments([]byte(text)) }

// writeEscaped writes text as the inside of a JSON string.
func (p *Parser) writeEscaped(text []byte) {
	from := len(p.call.arguments)
	p.call.arguments = appendEscaped(p.call.arguments, text)
	p.out.write(CallArguments, p.call.arguments[from:])
}

// writeKey writes a member's name and its colon.
func (p *Parser) writeKey(key string) {
	p.writeSyntax(`"`)
	p.writeEscaped([]byte(key))
	p.writeSyntax(`":`)
}

// endArguments records that the model finished the arguments. Absent ones are
// written as {}, since a call with no arguments would look as if it were cut before them.
func (p *Parser) endArguments() {
	if len(p.call.arguments) == 0 {
		p.writeSyntax("{}")
	}
	p.call.whole = true
}

// closeCall takes the call's own closing marker.
func (p *Parser) closeCall(closer string) state {
	p.in.take(len(closer))
	p.out.mark(CallEnd, "")
	return p.leaveCall()
}

// finishCall returns the state after a call's arguments, in which one of the closers is due.
func (p *Parser) finishCall(closers ...string) state {
	return func() state {
		p.endArguments()
		marker, ok := p.gap(closers...)
		switch {
		case !ok:
			return nil
		case marker == "":
			return p.leaveCall()
		}
		return p.closeCall(marker)
	}
}

func (p *Parser) leaveCall() state {
	p.call = call{}
	if len(p.grammar.sectionClose) > 0 {
		return p.inSection()
	}
	return p.prose.lead
}

// inSection returns the state after a call, in a format that puts markers around all of a turn's calls.
func (p *Parser) inSection() state {
	g := p.grammar
	markers := slices.Concat(g.sectionClose, g.callOpen)
	return func() state {
		marker, ok := p.gap(markers...)
		switch {
		case !ok:
			return nil
		case slices.Contains(g.sectionClose, marker):
			p.in.drop(len(marker))
		case p.in.endsInside(markers...):
			p.in.drop(len(p.in.rest()))
		}
		return p.prose.lead
	}
}

// notACall outputs the buffered block as answer text.
func (p *Parser) notACall() state {
	p.call = call{}
	block := p.in.stopBuffering()
	if p.ending == EndingCut && p.grammar.dropsCutOpening {
		p.in.drop(len(p.in.rest()))
		p.out.dropPadding()
		return p.prose.answer
	}
	p.out.writePadded(Text, block)
	return p.prose.answer
}

// abandonCall ends the block that the end of the text left open, if any.
func (p *Parser) abandonCall() {
	if !p.call.started && p.call.name != "" {
		p.startCall(p.call.name)
	}
	switch {
	case p.call.started && !p.call.whole && !json.Valid(p.call.arguments):
		p.out.mark(CallCut, "")
	case !p.call.started && p.in.buffering:
		p.notACall()
	}
	p.call = call{}
}

// readName reads an unquoted function name, and passes it to then with at least one byte left at the cursor.
func (p *Parser) readName(then func(name string) state) state {
	var name []byte
	return func() state {
		name = append(name, p.in.takeWhile(isNameByte)...)
		switch {
		case len(p.in.rest()) == 0:
			return nil
		case len(name) == 0:
			return p.notACall()
		}
		if p.tools.offers(string(name)) {
			p.call.name = string(name)
		}
		return then(string(name))
	}
}

func isLetter(b byte) bool { return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' }

func isNameByte(b byte) bool {
	return isLetter(b) || '0' <= b && b <= '9' || b == '_' || b == '-' || b == '.' || b == ':' || b == '/' || b >= utf8.RuneSelf
}
