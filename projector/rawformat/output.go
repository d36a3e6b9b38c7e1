package rawformat

import "bytes"

// output gathers the pieces of one Feed or Flush.
type output struct {
	pieces []Piece
	// fragment is the text of the last piece, while it may still grow.
	fragment     []byte
	fragmentKind Kind
	// padding is trailing whitespace, which is dropped if a marker follows.
	padding     []byte
	paddingKind Kind
}

// write adds a fragment, joining it to the previous one if their kinds agree.
func (o *output) write(kind Kind, text []byte) {
	if len(text) == 0 {
		return
	}
	if kind != o.fragmentKind {
		o.endFragment()
	}
	o.fragment = append(o.fragment, text...)
	o.fragmentKind = kind
}

// writePadded is write, but buffers trailing whitespace.
func (o *output) writePadded(kind Kind, text []byte) {
	words := bytes.TrimRight(text, whitespace)
	if len(words) > 0 {
		o.releasePadding()
		o.write(kind, words)
	}
	o.padding = append(o.padding, text[len(words):]...)
	o.paddingKind = kind
}

func (o *output) releasePadding() {
	o.write(o.paddingKind, o.padding)
	o.dropPadding()
}

func (o *output) dropPadding() { o.padding = o.padding[:0] }

// mark adds a piece that stands for a marker, and drops the padding before it.
func (o *output) mark(kind Kind, text string) {
	o.dropPadding()
	o.endFragment()
	o.pieces = append(o.pieces, Piece{kind, text})
}

// endFragment turns the growing fragment, if any, into a piece.
func (o *output) endFragment() {
	if len(o.fragment) > 0 {
		o.pieces = append(o.pieces, Piece{o.fragmentKind, string(o.fragment)})
		o.fragment = o.fragment[:0]
	}
}

func (o *output) drain() []Piece {
	o.endFragment()
	pieces := o.pieces
	o.pieces = pieces[:0]
	return pieces
}
