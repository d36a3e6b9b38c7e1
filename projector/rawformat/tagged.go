package rawformat

import (
	"bytes"
	"slices"
)

// tagged reads the prose of the formats in which answer text is the default
// and thoughts and calls are set off by tags: all but Harmony.
type tagged struct {
	*Parser
	// The markers that mean something in each state.
	atLead, inAnswer, inThought []string
	// padded is set if a marker may follow answer text. Trailing whitespace is then
	// buffered, since it is dropped before a marker.
	padded bool
	// tentative is set while an open thought may be ending in a call.
	tentative *tentativeCall
	// mayBeAnswer is set while the model has written no marker in a thought that the prompt opened.
	// unmarked is that thought so far.
	mayBeAnswer bool
	unmarked    []byte
}

func newTagged(p *Parser) proseReader {
	g := p.grammar
	var calls, closers []string
	if len(p.tools) > 0 {
		calls = g.callOpen
	}
	if g.thoughtClose != "" {
		closers = []string{g.thoughtClose}
	}
	t := &tagged{
		Parser:    p,
		atLead:    slices.Concat(g.thoughtOpen, closers, calls),
		inAnswer:  slices.Concat(g.stops, calls),
		inThought: slices.Concat(g.stops, closers, calls),
	}
	if len(calls) > 0 && g.bareOpen != "" {
		t.atLead = append(t.atLead, g.bareOpen)
	}
	if g.control {
		t.inAnswer = append(t.inAnswer, g.thoughtOpen...)
	}
	t.padded = len(t.inAnswer) > len(g.stops)
	return t
}

func (t *tagged) lead() state {
	marker, ok := t.gap(t.atLead...)
	switch {
	case !ok:
		return nil
	case marker == "":
		return t.answer
	case marker == t.grammar.thoughtClose:
		// A model told not to think often closes the empty thought again.
		t.in.drop(len(marker))
		return t.lead
	}
	return t.open(marker)
}

// undecided lets a marker at the start of the text say what follows. Without one, the text must wait.
func (t *tagged) undecided() state {
	marker, ok := t.gap(t.atLead...)
	switch {
	case !ok:
		return nil
	case marker != "":
		return t.lead
	}
	t.in.startBuffering()
	return t.awaitCloser
}

// awaitCloser buffers text until it is known to be a thought or an answer, and then reads it again as that.
// It is a thought if a closing marker comes with no opener, or if the text is cut before one could come.
func (t *tagged) awaitCloser() state {
	closer := t.grammar.thoughtClose
	markers := slices.Concat(t.grammar.thoughtOpen, []string{closer})
	return func() state {
		_, marker := t.in.until(markers...)
		if marker == "" && !t.in.exhausted() {
			return nil
		}
		t.in.unread(t.in.stopBuffering())
		if marker == closer || (marker == "" && t.ending == EndingCut) {
			return t.thought
		}
		return t.answer
	}
}

func (t *tagged) answer() state {
	run, marker := t.in.until(t.inAnswer...)
	if t.padded {
		t.out.writePadded(Text, run)
	} else {
		t.out.write(Text, run)
	}
	switch {
	case marker == "":
		return nil
	case slices.Contains(t.grammar.stops, marker):
		t.in.drop(len(marker))
		return t.answer
	}
	return t.open(marker)
}

// open acts on the opener of a thought or a call.
func (t *tagged) open(marker string) state {
	if slices.Contains(t.grammar.thoughtOpen, marker) {
		t.out.dropPadding()
		return t.openedThought
	}
	t.openBlock(marker)
	return t.grammar.readCall(t.Parser, marker)
}

func (t *tagged) promptThought() state {
	t.mayBeAnswer = t.repair
	return t.openedThought
}

// openedThought skips openers, since a model may repeat the prompt's.
func (t *tagged) openedThought() state {
	marker, ok := t.gap(t.grammar.thoughtOpen...)
	switch {
	case !ok:
		return nil
	case marker == "":
		return t.thought
	}
	t.in.drop(len(marker))
	t.mayBeAnswer = false
	return t.openedThought
}

func (t *tagged) thought() state {
	run, marker := t.in.until(t.inThought...)
	t.think(run)
	switch {
	case marker == "":
		if t.in.exhausted() {
			t.finishTentative()
			t.repeatAsAnswer()
		}
		return nil
	case slices.Contains(t.grammar.stops, marker):
		t.in.drop(len(marker))
		t.feedTentative([]byte(marker))
		return t.thought
	}
	t.mayBeAnswer, t.unmarked = false, nil
	switch {
	case marker == t.grammar.thoughtClose:
		t.in.drop(len(marker))
		if t.repair && t.endsInWholeCalls() {
			return t.afterTentative
		}
		return t.closeThought()
	case t.grammar.control:
		t.out.dropPadding()
		return t.open(marker)
	}
	t.beginTentative()
	t.think(t.in.take(len(marker)))
	return t.thought
}

// closeThought ends the thought, with any tentative call as part of it.
func (t *tagged) closeThought() state {
	t.rejectTentative()
	t.out.mark(ReasoningEnd, "")
	return t.lead
}

// repeatAsAnswer is for a model that ignored the prompt's opener, answered, and ended its turn.
// The text has gone out as reasoning, so repeating it is the only way to deliver the answer.
func (t *tagged) repeatAsAnswer() {
	if t.mayBeAnswer && t.ending == EndingFinished {
		t.out.dropPadding()
		t.out.write(Text, bytes.TrimRight(t.unmarked, whitespace))
	}
	t.mayBeAnswer, t.unmarked = false, nil
}

// think outputs text as reasoning, or adds it to the tentative call.
func (t *tagged) think(text []byte) {
	if t.mayBeAnswer {
		t.unmarked = append(t.unmarked, text...)
	}
	if t.tentative == nil {
		t.out.writePadded(Reasoning, text)
		return
	}
	t.tentative.text = append(t.tentative.text, text...)
	t.feedTentative(text)
}
