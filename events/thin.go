package events

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
)

// The thin form is how sealed logs store their events, before compression. It is
// in users' databases, so ExpandEvents must keep reading it exactly as it does.
//
// Most of a log is runs of delta events that differ only in their sequence number
// and their text. A compressor spends more bytes on each event's number, and on
// pointing at the repeated parts, than on the text. So the thin form stores the
// first event of a run, and only the text of the others.
//
// It is the header of EncodeEvents, and then one line for each event:
//
//   - A whole line is the byte 0x01, and then the event's JSON.
//   - Any other line is a text line: the "delta" of an event, still escaped, without
//     its quotes. The rest of that event is the last whole line, with the next sequence number.
//
// For example, these lines stand for three events, numbered 4 to 6:
//
//	\x01{"type":"response.output_text.delta","sequence_number":4,"item_id":"m","delta":"One","logprobs":[]}
//	 two
//	 three\n
//
// The format works on bytes and not on JSON values, because a replay must return
// each event byte for byte. ThinEvents writes a text line only if it expands to the
// very same bytes. An event with other fields, or in another order, just stays whole.

// wholeLine is the first byte of a whole line. JSON cannot contain that byte.
const wholeLine = 1

// These are the pieces of a delta event's line that the format looks for.
var (
	deltaTypeSuffix  = []byte(`.delta"`)
	beforeSequence   = []byte(`,"sequence_number":`)
	beforeText       = []byte(`,"delta":"`)
	plainTail        = []byte(`"}` + "\n")
	tailWithLogprobs = []byte(`","logprobs":[]}` + "\n")
)

// A linePattern is what the events of a run share. Each of their lines is head, a sequence number, middle, a text, and tail.
type linePattern struct {
	head, middle, tail []byte
	// next is the sequence number of the run's next event.
	next int64
}

// patternOf returns the pattern of the run that a whole line starts, or nil if the line is not a delta event.
func patternOf(line []byte) *linePattern {
	typeField, afterHead, found := bytes.Cut(line, beforeSequence)
	if !found || !bytes.HasSuffix(typeField, deltaTypeSuffix) {
		return nil
	}
	afterNumber := bytes.TrimLeft(afterHead, "0123456789")
	digits := afterHead[:len(afterHead)-len(afterNumber)]
	sequence, err := strconv.ParseInt(string(digits), 10, 32)
	if err != nil {
		return nil
	}
	textField := bytes.Index(afterNumber, beforeText)
	if textField < 0 {
		return nil
	}
	pattern := &linePattern{
		head:   line[:len(line)-len(afterHead)],
		middle: afterNumber[:textField+len(beforeText)],
		tail:   plainTail,
		next:   sequence + 1,
	}
	if bytes.HasSuffix(line, tailWithLogprobs) {
		pattern.tail = tailWithLogprobs
	}
	return pattern
}

// appendPrefix appends all of the next event's line that comes before its text.
func (p *linePattern) appendPrefix(buf []byte) []byte {
	buf = append(buf, p.head...)
	buf = strconv.AppendInt(buf, p.next, 10)
	return append(buf, p.middle...)
}

// cutText returns what lies between prefix and tail in a line. It returns false if the line cannot become a text line.
func cutText(line, prefix, tail []byte) ([]byte, bool) {
	rest, hasPrefix := bytes.CutPrefix(line, prefix)
	text, hasTail := bytes.CutSuffix(rest, tail)
	looksWhole := len(text) > 0 && text[0] == wholeLine
	return text, hasPrefix && hasTail && !looksWhole
}

// splitHeader returns a copy of the header that EncodeEvents writes, and the lines after it.
func splitHeader(data []byte) (header, lines []byte, err error) {
	r := newReader(data)
	r.int()
	return slices.Clone(data[:len(data)-len(r.data)]), r.data, r.err
}

// ThinEvents returns a result of EncodeEvents in the thin form, in which most delta events keep only their text.
func ThinEvents(data []byte) ([]byte, error) {
	thin, lines, err := splitHeader(data)
	thin = slices.Grow(thin, len(lines)+bytes.Count(lines, []byte{'\n'}))
	var (
		pattern *linePattern
		prefix  []byte
	)
	for line := range bytes.Lines(lines) {
		if pattern != nil {
			prefix = pattern.appendPrefix(prefix[:0])
			if text, ok := cutText(line, prefix, pattern.tail); ok {
				thin = append(thin, text...)
				thin = append(thin, '\n')
				pattern.next++
				continue
			}
		}
		thin = append(thin, wholeLine)
		thin = append(thin, line...)
		pattern = patternOf(line)
	}
	return thin, err
}

// ExpandEvents reverses ThinEvents.
func ExpandEvents(thin []byte) ([]byte, error) {
	// typicalEventBytes is about what a text line grows by. It only sizes the buffer.
	const typicalEventBytes = 200
	data, lines, err := splitHeader(thin)
	data = slices.Grow(data, len(lines)+typicalEventBytes*bytes.Count(lines, []byte{'\n'}))
	var pattern *linePattern
	for line := range bytes.Lines(lines) {
		switch {
		case line[0] == wholeLine:
			data = append(data, line[1:]...)
			pattern = patternOf(line[1:])
		case pattern == nil:
			return nil, errors.New("a thinned event follows no delta event")
		default:
			text := line[:len(line)-1]
			data = pattern.appendPrefix(data)
			data = append(data, text...)
			data = append(data, pattern.tail...)
			pattern.next++
		}
	}
	return data, err
}
