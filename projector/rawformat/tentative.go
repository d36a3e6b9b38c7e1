package rawformat

// A tentativeCall is a call written inside an open thought, in a format whose tags a
// model can mention. Qwen sometimes drafts a call there and goes on thinking, and
// sometimes forgets to close the thought before a real call. Only what follows tells
// the two apart: the calls are real if the text ends with them, or with them and the closing marker.
type tentativeCall struct {
	// text is what was written, which becomes reasoning if the thought goes on.
	text []byte
	// subParser reads the same text as calls, and pieces is what it has found.
	subParser *Parser
	pieces    []Piece
}

// accept stores the sub-parser's pieces, and reports whether they may still be whole calls.
func (c *tentativeCall) accept(pieces []Piece) bool {
	for _, piece := range pieces {
		if piece.Kind == Text || piece.Kind == CallCut {
			return false
		}
	}
	c.pieces = append(c.pieces, pieces...)
	return true
}

// beginTentative starts a tentative call, unless one is under way.
func (t *tagged) beginTentative() {
	if t.tentative != nil {
		return
	}
	// The sub-parser's grammar has no thoughts, so it never starts a sub-parser of its own.
	g := *t.grammar
	g.thoughtOpen, g.thoughtClose = nil, ""
	t.tentative = &tentativeCall{subParser: newParser(&g, t.tools, t.repair)}
}

// feedTentative passes text to the tentative call, if any, and rejects it once it cannot be a call.
func (t *tagged) feedTentative(text []byte) {
	if t.tentative == nil {
		return
	}
	pieces := t.tentative.subParser.Feed(string(text))
	mayBeCall := t.tentative.accept(pieces)
	if !mayBeCall {
		t.rejectTentative()
	}
}

// rejectTentative outputs the tentative call, if any, as reasoning.
func (t *tagged) rejectTentative() {
	if t.tentative != nil {
		t.out.writePadded(Reasoning, t.tentative.text)
		t.tentative = nil
	}
}

// endsInWholeCalls ends the text of the tentative call, if any, and reports whether it is whole calls and nothing else.
func (t *tagged) endsInWholeCalls() bool {
	return t.tentative != nil && t.tentative.accept(t.tentative.subParser.Flush())
}

// finishTentative runs at the end of the text. It outputs the tentative call, if any,
// as calls if they are whole, and otherwise as reasoning.
func (t *tagged) finishTentative() {
	if t.endsInWholeCalls() {
		t.confirmTentative()
	} else {
		t.rejectTentative()
	}
}

// afterTentative is the state after whole calls and the thought's closing marker.
// The calls were drafts if the model writes more, or if it was cut before it could.
func (t *tagged) afterTentative() state {
	marker, ok := t.gap(t.grammar.thoughtClose)
	switch {
	case !ok && !t.in.ended:
		return nil
	case marker != "":
		t.in.drop(len(marker))
		return t.afterTentative
	case ok, t.ending == EndingCut:
		return t.closeThought()
	}
	t.out.mark(ReasoningEnd, "")
	t.confirmTentative()
	return t.lead
}

// confirmTentative outputs the tentative call as calls.
func (t *tagged) confirmTentative() {
	for _, piece := range t.tentative.pieces {
		if piece.Kind == CallArguments {
			t.out.write(piece.Kind, []byte(piece.Text))
		} else {
			t.out.mark(piece.Kind, piece.Text)
		}
	}
	t.tentative = nil
}
