// Package capture finds the JSON values in a saved reply, however it was saved:
// as server-sent events, JSON Lines or indented JSON, with HTTP headers and
// curl's chatter, in UTF-8 or UTF-16, with any line ending, gzipped or not.
// It knows no dialect.
package capture

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"regexp"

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

var (
	bom = []byte("\xef\xbb\xbf")
	// opening tells a bare value from a log's "[12:00:01]" or curl's "{ [5 bytes data]".
	opening = regexp.MustCompile(`^(\{\s*("|\}|$)|\[\s*(\{|\]|$))`)
	status  = regexp.MustCompile(`^(< )?HTTP/\d`)
)

// Read passes each piece to visit, in order.
func Read(r io.Reader, visit func(Piece)) error {
	text, err := decode(r)
	if err != nil {
		return err
	}
	s := splitter{visit: visit}
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 64<<10), maxValue)
	lines.Split(new(lineEnds).split)
	for lines.Scan() {
		s.line++
		if s.take(bytes.TrimPrefix(lines.Bytes(), bom)); len(s.value.Data) > maxValue {
			return fmt.Errorf("the value on line %d is longer than %d MiB", s.value.Line, maxValue>>20)
		}
	}
	s.flush()
	return lines.Err()
}

func decode(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	head, _ := buffered.Peek(2) // the next read meets the same error
	switch {
	case len(head) < 2:
	case string(head) == "\x1f\x8b":
		unzipped, err := gzip.NewReader(buffered)
		if err != nil {
			return nil, err
		}
		return transform.NewReader(unzipped, unicode.BOMOverride(transform.Nop)), nil
	case head[0] == 0:
		return transform.NewReader(buffered, unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()), nil
	case head[1] == 0:
		return transform.NewReader(buffered, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()), nil
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), nil
}

// lineEnds splits at LF, CR and CRLF, and does not scan a long line twice.
type lineEnds struct{ scanned int }

func (l *lineEnds) split(data []byte, atEOF bool) (int, []byte, error) {
	end := len(data)
	if i := bytes.IndexAny(data[l.scanned:], "\r\n"); i >= 0 {
		end = l.scanned + i
	}
	if l.scanned = end; len(data) == 0 || !atEOF && (end == len(data) || end == len(data)-1 && data[end] == '\r') {
		return 0, nil, nil
	}
	l.scanned = 0
	if bytes.HasPrefix(data[end:], []byte("\r\n")) {
		return end + 2, data[:end], nil
	}
	return min(end+1, len(data)), data[:end], nil
}

// A splitter gathers lines into values by counting brackets.
type splitter struct {
	visit func(Piece)
	line  int
	name  string

	value             Piece
	depth             int
	inString, escaped bool
}

func (s *splitter) take(line []byte) {
	for {
		trimmed := bytes.TrimSpace(line)
		field, rest, _ := bytes.Cut(trimmed, []byte{':'})
		rest = bytes.TrimSpace(rest)
		switch field := string(field); {
		case len(trimmed) == 0:
			if s.name = ""; s.value.Framed {
				s.flush()
			}
			return
		case field == "event":
			s.flush()
			s.name = string(rest)
			return
		case field == "data" || field == "error" && bytes.HasPrefix(rest, []byte{'{'}):
			if field == "error" { // llama.cpp's way
				s.name = field
			}
			line = s.data(rest)
		case status.Match(trimmed):
			s.flush()
			s.visit(Piece{Kind: Headers, Line: s.line})
			return
		case s.depth > 0 && !s.startsAnother(line):
			line = s.scan(trimmed)
		case string(trimmed) == sse.Done:
			line = s.data(trimmed)
		case opening.Match(trimmed):
			s.flush()
			s.value.Line = s.line
			line = s.scan(trimmed)
		default:
			return
		}
		if line = bytes.TrimLeft(bytes.TrimPrefix(line, bom), ", \t"); len(line) == 0 {
			return
		}
	}
}

// startsAnother reports whether a line is the next of JSON Lines, after one that was cut.
func (s *splitter) startsAnother(line []byte) bool {
	return line[0] == '{' && !bytes.ContainsAny(s.value.Data[len(s.value.Data)-1:], "[,:")
}

// data takes the data of an event, and gives what follows its first value.
func (s *splitter) data(data []byte) []byte {
	switch {
	case len(data) == 0:
		return nil
	case bytes.HasPrefix(data, []byte(sse.Done)):
		s.flush()
		s.visit(Piece{Kind: Done, Line: s.line})
		return data[len(sse.Done):]
	case s.depth == 0 || !s.value.Framed || s.startsAnother(data):
		s.flush()
		s.value.Line, s.value.Framed, s.value.Name = s.line, true, s.name
	}
	return s.scan(data)
}

// scan adds text to the value, and gives what is left once the value is whole.
func (s *splitter) scan(text []byte) []byte {
	for i, b := range text {
		switch {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.escaped, s.inString = b == '\\', b != '"'
		case b == '"':
			s.inString = true
		case b == '{' || b == '[':
			s.depth++
		case b == '}' || b == ']':
			if s.depth--; s.depth <= 0 {
				s.value.Data = append(s.value.Data, text[:i+1]...)
				s.flush()
				return text[i+1:]
			}
		}
	}
	// No JSON string goes on past the end of a line.
	if s.value.Data = append(s.value.Data, text...); s.inString || s.depth == 0 {
		s.flush()
	}
	return nil
}

func (s *splitter) flush() {
	if len(s.value.Data) > 0 {
		s.visit(s.value)
	}
	s.value, s.depth, s.inString, s.escaped = Piece{Data: s.value.Data[:0]}, 0, false, false
}
