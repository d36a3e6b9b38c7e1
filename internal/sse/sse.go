// Package sse reads server-sent events as engines really write them.
package sse

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
)

// MaxEvent bounds the data of one event.
const MaxEvent = 64 << 20

// Done is the data with which OpenAI's dialects end a stream.
const Done = "[DONE]"

// An Event is valid until the next call of Next.
type Event struct {
	Name string
	Data []byte
}

// A Reader takes UTF-8 with any line ending. A caller whose input may have a byte-order
// mark decodes it first. Beyond the standard, a Reader takes a missing blank line between
// whole JSON values, a last event that is whole but unterminated, bare lines of JSON,
// and an "error" field for data.
type Reader struct {
	lines *bufio.Scanner
	// unread is set if the scanner's current line belongs to the next event.
	unread bool
	data   []byte
}

// NewReader reads events from r.
func NewReader(r io.Reader) *Reader { return &Reader{lines: NewLineScanner(r, MaxEvent)} }

// Next returns the next event that has data, or io.EOF after the last. An event
// that the end of the input cuts off is dropped.
func (r *Reader) Next() (Event, error) {
	name, dataLines := "", 0
	r.data = r.data[:0]
	for r.unread || r.lines.Scan() {
		r.unread = false
		line := r.lines.Bytes()
		if len(line) == 0 {
			if len(bytes.TrimSpace(r.data)) > 0 {
				return Event{name, r.data}, nil
			}
			name, dataLines = "", 0
			r.data = r.data[:0]
			continue
		}
		field, value := parseLine(line)
		if field == otherField {
			continue
		}

		// After one whole line of data, more data or a second name means that a blank line is missing.
		startsNextEvent := field != eventField || name != ""
		if dataLines == 1 && startsNextEvent && isWhole(r.data) {
			r.unread = true
			return Event{name, r.data}, nil
		}
		switch field {
		case eventField:
			name = string(value)
			continue
		case errorField:
			name = "error"
		}
		if dataLines > 0 {
			r.data = append(r.data, '\n')
		}
		dataLines++
		r.data = append(r.data, value...)
		if len(r.data) > MaxEvent {
			return Event{}, bufio.ErrTooLong
		}
	}
	if isWhole(r.data) {
		return Event{name, r.data}, nil
	}
	if err := r.lines.Err(); err != nil {
		return Event{}, err
	}
	return Event{}, io.EOF
}

// A fieldKind is what a line of an event sets.
type fieldKind int

const (
	otherField fieldKind = iota
	dataField
	eventField
	errorField
)

// parseLine splits a line that is not empty. A bare JSON object counts as data.
func parseLine(line []byte) (fieldKind, []byte) {
	if line[0] == '{' {
		return dataField, line
	}
	name, value, _ := bytes.Cut(line, []byte{':'})
	value = bytes.TrimPrefix(value, []byte{' '})
	switch string(name) {
	case "data":
		return dataField, value
	case "event":
		return eventField, value
	case "error":
		return errorField, value
	default:
		return otherField, nil
	}
}

// isWhole reports whether data is a whole JSON value, or Done.
func isWhole(data []byte) bool {
	return string(bytes.TrimSpace(data)) == Done || json.Valid(data)
}
