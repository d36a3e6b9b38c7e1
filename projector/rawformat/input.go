package rawformat

import "slices"

// whitespace is JSON's, which is also all that chat templates pad with.
const whitespace = " \t\r\n"

func isSpace(b byte) bool { return b == ' ' || b == '\n' || b == '\t' || b == '\r' }

// input is a cursor over the text. Text whose meaning is undecided is copied aside
// as it passes. It is read again only after unread, whose callers each do so once.
type input struct {
	text []byte
	pos  int
	// ended says that no more text will come.
	ended bool
	// buffered is everything taken since startBuffering was called.
	buffered  []byte
	buffering bool
}

func (in *input) add(text string) {
	in.text = append(append(in.text[:0], in.rest()...), text...)
	in.pos = 0
}

// unread puts text that was taken back before the cursor.
func (in *input) unread(text []byte) {
	in.text = slices.Concat(text, in.rest())
	in.pos = 0
}

func (in *input) rest() []byte { return in.text[in.pos:] }

// next returns the byte at the cursor, which a successful peek guarantees.
func (in *input) next() byte { return in.text[in.pos] }

// exhausted reports whether the whole text has been consumed.
func (in *input) exhausted() bool { return in.ended && in.pos == len(in.text) }

// take consumes n bytes. The result is valid until more text is added.
func (in *input) take(n int) []byte {
	taken := in.text[in.pos : in.pos+n]
	in.pos += n
	if in.buffering {
		in.buffered = append(in.buffered, taken...)
	}
	return taken
}

// drop consumes n bytes without buffering them, so they can never be output as text.
func (in *input) drop(n int) { in.pos += n }

func (in *input) takeWhile(keep func(byte) bool) []byte {
	rest, n := in.rest(), 0
	for n < len(rest) && keep(rest[n]) {
		n++
	}
	return in.take(n)
}

func (in *input) skipSpace() { in.takeWhile(isSpace) }

// startBuffering starts keeping a copy of what is taken.
func (in *input) startBuffering() {
	in.buffered = in.buffered[:0]
	in.buffering = true
}

// stopBuffering returns what was buffered. The result is valid until buffering starts again.
func (in *input) stopBuffering() []byte {
	buffered := in.buffered
	in.buffered = buffered[:0]
	in.buffering = false
	return buffered
}

// peek returns the first of the markers that stands at the cursor, or "" if
// something else does. It is not ok when it takes more text to tell.
func (in *input) peek(markers ...string) (marker string, ok bool) {
	return in.match(in.rest(), markers)
}

// until takes the text before the first marker, or before what may yet become
// one. The marker, if it is whole, is returned and left at the cursor.
func (in *input) until(markers ...string) (run []byte, marker string) {
	rest := in.rest()
	for n := 0; ; n++ {
		if marker, ok := in.match(rest[n:], markers); !ok || marker != "" {
			return in.take(n), marker
		}
	}
}

func (in *input) match(text []byte, markers []string) (marker string, ok bool) {
	if len(text) == 0 {
		return "", false
	}
	for _, m := range markers {
		n := min(len(m), len(text))
		if m[0] != text[0] || string(text[:n]) != m[:n] {
			continue
		}
		if n == len(m) {
			return m, true
		}
		if !in.ended {
			return "", false
		}
	}
	return "", true
}

// endsInside reports whether the text ended part of the way through a marker.
func (in *input) endsInside(markers ...string) bool {
	rest := in.rest()
	if !in.ended || len(rest) == 0 {
		return false
	}
	for _, m := range markers {
		if len(rest) < len(m) && string(rest) == m[:len(rest)] {
			return true
		}
	}
	return false
}
