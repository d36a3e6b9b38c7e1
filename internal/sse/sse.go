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

// A Reader takes any line ending and a byte-order mark. Beyond the standard it
// takes a missing blank line between whole JSON values, a last event that is
// whole but unterminated, bare lines of JSON, and an "error" field for data.
type Reader struct {
	lines   *bufio.Scanner
	afterCR bool
	scanned int
	// again makes the current line be read once more.
	again bool
	data  []byte
}

// NewReader reads events from r.
func NewReader(r io.Reader) *Reader {
	reader := &Reader{lines: bufio.NewScanner(r)}
	reader.lines.Buffer(nil, MaxEvent)
	reader.lines.Split(reader.splitLine)
	return reader
}

// splitLine ends a line at a CR without waiting to see whether an LF follows.
func (r *Reader) splitLine(data []byte, atEOF bool) (int, []byte, error) {
	start := 0
	if r.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(start, r.scanned)
	if i := lineEnd(data[from:]); i >= 0 {
		end := from + i
		r.afterCR, r.scanned = data[end] == '\r', 0
		return end + 1, data[start:end], nil
	}
	if atEOF && len(data) > start {
		r.scanned = 0
		return len(data), data[start:], nil
	}
	if r.scanned = len(data); atEOF {
		r.scanned = 0 // the scanner drops what is left
	}
	return 0, nil, nil
}

// lineEnd is bytes.IndexAny for CR and LF, several times faster.
func lineEnd(data []byte) int {
	lf := bytes.IndexByte(data, '\n')
	if lf >= 0 {
		data = data[:lf]
	}
	if cr := bytes.IndexByte(data, '\r'); cr >= 0 {
		return cr
	}
	return lf
}

func isWhole(data []byte) bool {
	return string(bytes.TrimSpace(data)) == Done || json.Valid(data)
}

// Next gives the next event that has data, or io.EOF after the last. An event
// that the end of the input cuts off is dropped.
func (r *Reader) Next() (Event, error) {
	var name string
	r.data = r.data[:0]
	count := 0
	for r.again || r.lines.Scan() {
		r.again = false
		line := bytes.TrimPrefix(r.lines.Bytes(), []byte("\xef\xbb\xbf"))
		if len(line) == 0 {
			if len(bytes.TrimSpace(r.data)) > 0 {
				return Event{name, r.data}, nil
			}
			name, r.data, count = "", r.data[:0], 0
			continue
		}
		field, value, _ := bytes.Cut(line, []byte{':'})
		value = bytes.TrimPrefix(value, []byte{' '})
		if line[0] == '{' {
			field, value = []byte("data"), line
		}
		if f := string(field); f != "data" && f != "event" && f != "error" {
			continue
		}
		if count == 1 && string(field) != "event" && isWhole(r.data) {
			r.again = true
			return Event{name, r.data}, nil
		}
		switch string(field) {
		case "event":
			if count == 1 && name != "" && isWhole(r.data) {
				r.again = true
				return Event{name, r.data}, nil
			}
			name = string(value)
			continue
		case "error":
			name = "error"
		}
		if count++; count > 1 {
			r.data = append(r.data, '\n')
		}
		if r.data = append(r.data, value...); len(r.data) > MaxEvent {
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
