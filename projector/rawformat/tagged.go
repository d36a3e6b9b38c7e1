package rawformat

import "slices"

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
	return t.openedThought
}

func (t *tagged) thought() state {
	run, marker := t.in.until(t.inThought...)
	t.think(run)
	switch {
	case marker == "":
		if t.in.exhausted() {
			t.finishTentative()
		}
		return nil
	case marker == t.grammar.thoughtClose:
		t.rejectTentative()
		t.in.drop(len(marker))
		t.out.mark(ReasoningEnd, "")
		return t.lead
	case slices.Contains(t.grammar.stops, marker):
		t.in.drop(len(marker))
		t.feedTentative([]byte(marker))
	case t.grammar.control:
		t.out.dropPadding()
		return t.open(marker)
	default:
		t.beginTentative()
		t.think(t.in.take(len(marker)))
	}
	return t.thought
}

// think outputs text as reasoning, or adds it to the tentative call.
func (t *tagged) think(text []byte) {
	if t.tentative == nil {
		t.out.writePadded(Reasoning, text)
		return
	}
	t.tentative.text = append(t.tentative.text, text...)
	t.feedTentative(text)
}
