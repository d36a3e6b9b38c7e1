package capture

import (
	"bytes"
	"regexp"

	"respool/internal/sse"
)

// fileSeparator stands between replies whose files each had a byte-order mark, and were joined.
const fileSeparator = "\ufeff"

var (
	// valueStart tells a bare value from a log's "[12:00:01]" or curl's "{ [5 bytes data]".
	valueStart = regexp.MustCompile(`^(\{\s*("|\}|$)|\[\s*(\{|\]|$))`)
	statusLine = regexp.MustCompile(`^(< )?HTTP/\d`)
)

// A splitter gathers lines into values. It counts brackets and does not parse,
// because a value that is cut or malformed must still be passed on.
type splitter struct {
	visit func(Piece)
	// line is the number of the current line.
	line int
	// eventName is that of the server-sent event being read, if any.
	eventName string

	// value is the one being gathered. The fields after it describe its end so far.
	value             Piece
	depth             int
	inString, escaped bool
}

// addLine consumes the next line, which may contain several values.
func (s *splitter) addLine(line []byte) {
	s.line++
	rest := s.consume(bytes.TrimLeft(line, fileSeparator))
	for {
		rest = bytes.TrimLeft(rest, ", \t"+fileSeparator)
		if len(rest) == 0 {
			return
		}
		rest = s.consume(rest)
	}
}

// consume reads text up to the end of its first value, and returns what follows that.
func (s *splitter) consume(text []byte) (rest []byte) {
	trimmed := bytes.TrimSpace(text)
	name, content, _ := bytes.Cut(trimmed, []byte{':'})
	field := string(name)
	content = bytes.TrimSpace(content)
	switch {
	case len(trimmed) == 0:
		// A blank line ends an event.
		s.eventName = ""
		if s.value.Framed {
			s.flush()
		}
	case field == "event":
		s.flush()
		s.eventName = string(content)
	case field == "data":
		return s.consumeData(content)
	case field == "error" && bytes.HasPrefix(content, []byte{'{'}):
		// llama.cpp sends an error in a field of this name.
		s.eventName = "error"
		return s.consumeData(content)
	case statusLine.Match(trimmed):
		s.flush()
		s.visit(Piece{Kind: Headers, Line: s.line})
	case s.depth > 0 && !s.startsAnother(text):
		return s.extendValue(trimmed)
	case string(trimmed) == sse.Done:
		return s.consumeData(trimmed)
	case valueStart.Match(trimmed):
		s.flush()
		s.value.Line = s.line
		return s.extendValue(trimmed)
	}
	return nil
}

// startsAnother reports whether text is the next of JSON Lines, after a line that was cut:
// it opens an object where the unfinished value cannot have one.
func (s *splitter) startsAnother(text []byte) bool {
	last := s.value.Data[len(s.value.Data)-1]
	return text[0] == '{' && last != '[' && last != ',' && last != ':'
}

// consumeData is consume for the data of a server-sent event.
func (s *splitter) consumeData(data []byte) (rest []byte) {
	if len(data) == 0 {
		return nil
	}
	if rest, done := bytes.CutPrefix(data, []byte(sse.Done)); done {
		s.flush()
		s.visit(Piece{Kind: Done, Line: s.line})
		return rest
	}
	if s.depth == 0 || !s.value.Framed || s.startsAnother(data) {
		s.flush()
		s.value.Line = s.line
		s.value.Framed = true
		s.value.Name = s.eventName
	}
	return s.extendValue(data)
}

// extendValue adds text to the value, and returns what is left once the value is whole.
func (s *splitter) extendValue(text []byte) (rest []byte) {
	for i, b := range text {
		switch {
		case s.escaped:
			s.escaped = false
		case s.inString:
			s.escaped = b == '\\'
			s.inString = b != '"'
		case b == '"':
			s.inString = true
		case b == '{' || b == '[':
			s.depth++
		case b == '}' || b == ']':
			s.depth--
			if s.depth <= 0 {
				s.value.Data = append(s.value.Data, text[:i+1]...)
				s.flush()
				return text[i+1:]
			}
		}
	}
	s.value.Data = append(s.value.Data, text...)
	// Only an open bracket lets a value go on past the end of a line. A JSON string cannot.
	if s.inString || s.depth == 0 {
		s.flush()
	}
	return nil
}

// flush passes the value on, whole or not, and starts an empty one.
func (s *splitter) flush() {
	if len(s.value.Data) > 0 {
		s.visit(s.value)
	}
	s.value = Piece{Data: s.value.Data[:0]}
	s.depth = 0
	s.inString, s.escaped = false, false
}
