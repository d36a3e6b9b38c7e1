package events

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
)

// A thin log keeps only the text of a delta event that is otherwise its
// predecessor with the next number. Compression alone spends more on each
// event's number and on finding its repeats than on the text.

// wholeLine starts a line that is kept as it is. JSON has no such byte.
const wholeLine = 1

// A pattern is a delta event, less its number and its text.
type pattern struct {
	head, middle, tail []byte
	// next is the number that the next event should have.
	next int64
}

// patternOf gives nil for a line that is not a delta event.
func patternOf(line []byte) *pattern {
	const number, text = `,"sequence_number":`, `,"delta":"`
	at := bytes.Index(line, []byte(number)) + len(number)
	if at < len(number) || !bytes.HasSuffix(line[:at-len(number)], []byte(`.delta"`)) {
		return nil
	}
	rest := bytes.TrimLeft(line[at:], "0123456789")
	sequence, err := strconv.ParseInt(string(line[at:len(line)-len(rest)]), 10, 32)
	middle := bytes.Index(rest, []byte(text))
	if err != nil || middle < 0 {
		return nil
	}
	p := &pattern{head: line[:at], middle: rest[:middle+len(text)], tail: []byte("\"}\n"), next: sequence + 1}
	if long := []byte(`","logprobs":[]}` + "\n"); bytes.HasSuffix(line, long) {
		p.tail = long
	}
	return p
}

func (p *pattern) appendStart(buf []byte) []byte {
	return append(strconv.AppendInt(append(buf, p.head...), p.next, 10), p.middle...)
}

// splitHeader parts a result of EncodeEvents from its lines.
func splitHeader(data []byte) (header, lines []byte, err error) {
	r := newReader(data)
	r.int()
	return slices.Clone(data[:len(data)-len(r.data)]), r.data, r.err
}

// ThinEvents shortens a result of EncodeEvents.
func ThinEvents(data []byte) ([]byte, error) {
	thin, lines, err := splitHeader(data)
	var (
		p     *pattern
		start []byte
	)
	for line := range bytes.Lines(lines) {
		if p != nil {
			start = p.appendStart(start[:0])
			rest, starts := bytes.CutPrefix(line, start)
			if text, ends := bytes.CutSuffix(rest, p.tail); starts && ends && rest[0] != wholeLine {
				thin, p.next = append(append(thin, text...), '\n'), p.next+1
				continue
			}
		}
		thin, p = append(append(thin, wholeLine), line...), patternOf(line)
	}
	return thin, err
}

// FattenEvents reverses ThinEvents.
func FattenEvents(thin []byte) ([]byte, error) {
	data, lines, err := splitHeader(thin)
	data = slices.Grow(data, len(lines)+200*bytes.Count(lines, []byte{'\n'}))
	var p *pattern
	for line := range bytes.Lines(lines) {
		switch {
		case line[0] == wholeLine:
			data, p = append(data, line[1:]...), patternOf(line[1:])
		case p == nil:
			return nil, errors.New("a thinned event follows no delta event")
		default:
			data = append(append(p.appendStart(data), line[:len(line)-1]...), p.tail...)
			p.next++
		}
	}
	return data, err
}
