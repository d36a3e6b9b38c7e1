package rawformat

// musing is a call written inside an open thought, in a format whose tags a
// model can mention. Qwen both drafts calls that it then thinks better of and
// forgets to close the thought before a real one. Only what follows tells them
// apart: the calls are real if the text ends with them.
type musing struct {
	// text is what was written, to become reasoning if the thought goes on.
	text []byte
	// trial reads the same text as calls, and pieces is what it has found.
	trial  *Parser
	pieces []Piece
}

func (t *tagged) beginMusing() {
	if t.musing != nil {
		return
	}
	// The trial knows no thoughts, so it can never start a trial of its own.
	g := *t.grammar
	g.thoughtOpen, g.thoughtClose = nil, ""
	t.musing = &musing{trial: newParser(&g, t.tools)}
}

func (t *tagged) tryMusing(text []byte) {
	if t.musing != nil && !t.musing.keep(t.musing.trial.Feed(string(text))) {
		t.dismissMusing()
	}
}

// keep stores the trial's pieces, and reports whether they may be whole calls.
func (m *musing) keep(pieces []Piece) bool {
	for _, piece := range pieces {
		if piece.Kind == Text || piece.Kind == CallCut {
			return false
		}
	}
	m.pieces = append(m.pieces, pieces...)
	return true
}

func (t *tagged) dismissMusing() {
	if t.musing != nil {
		t.out.writePadded(Reasoning, t.musing.text)
		t.musing = nil
	}
}

// settleMusing decides at the end of the text.
func (t *tagged) settleMusing() {
	if t.musing == nil || !t.musing.keep(t.musing.trial.Flush()) {
		t.dismissMusing()
		return
	}
	for _, piece := range t.musing.pieces {
		if piece.Kind == CallArguments {
			t.out.write(piece.Kind, []byte(piece.Text))
		} else {
			t.out.mark(piece.Kind, piece.Text)
		}
	}
	t.musing = nil
}
