// Package capture finds the JSON values in a saved reply, however it was saved:
// as server-sent events, JSON Lines or indented JSON, with HTTP headers and
// curl's chatter, with any line ending, gzipped or not. The text is UTF-8, or
// UTF-16 with a byte-order mark. It knows no dialect.
package capture

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"respool/internal/sse"
)

// maxValue has room for the largest response that respool will make, as JSON.
const maxValue = 256 << 20

// Kind says what a Piece is.
type Kind int

// The kinds.
const (
	// Value is what should be one JSON value. It may be cut or malformed.
	Value Kind = iota
	// Done is a [DONE] line.
	Done
	// Headers is the status line of an HTTP reply.
	Headers
)

// A Piece is valid only during the call that it is passed to.
type Piece struct {
	Kind Kind
	Line int
	Data []byte
	// Framed is set for the data of a server-sent event, and Name is that event's.
	Framed bool
	Name   string
}

// Read passes each piece to visit, in order.
func Read(r io.Reader, visit func(Piece)) error {
	plain, err := decompress(r)
	if err != nil {
		return err
	}
	lines := sse.NewLineScanner(decodeText(plain), maxValue)
	s := splitter{visit: visit}
	for lines.Scan() {
		s.addLine(lines.Bytes())
		if len(s.value.Data) > maxValue {
			return fmt.Errorf("the value on line %d is longer than %d MiB", s.value.Line, maxValue>>20)
		}
	}
	s.flush()
	return lines.Err()
}

// decodeText converts UTF-16 to UTF-8, and drops a BOM. The manual promises UTF-16 without a BOM too.
// Every capture starts with an ASCII character, so in UTF-16 one of its first two bytes is zero.
func decodeText(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(2) // the next read meets the same error
	var withoutBOM transform.Transformer = transform.Nop
	switch bytes.IndexByte(head, 0) {
	case 0:
		withoutBOM = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case 1:
		withoutBOM = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return transform.NewReader(buffered, unicode.BOMOverride(withoutBOM))
}

// decompress unzips an input that starts with gzip's signature.
func decompress(r io.Reader) (io.Reader, error) {
	const gzipSignature = "\x1f\x8b"
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(len(gzipSignature)) // the next read meets the same error
	if string(head) == gzipSignature {
		return gzip.NewReader(buffered)
	}
	return buffered, nil
}
