package chatstream

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"respool/events"
)

// maxMisses is how many templates in a row may be learnt without one matching. After
// that the decoder stops learning: this engine's chunks differ in more than their text.
const maxMisses = 8

// A chunkDecoder decodes the chunks of one stream. Nearly every chunk differs from
// the previous one only in its text, and is decoded by a template with no JSON parser.
type chunkDecoder struct {
	// template is nil until one has been learnt.
	template *chunkTemplate
	misses   int
	// sawOutput is set once the model has produced any output.
	sawOutput bool
}

// decode emits exactly what decodeChunk would.
func (d *chunkDecoder) decode(data []byte, emit func(events.Delta)) {
	if d.template != nil {
		if text, ok := d.template.match(data); ok {
			d.misses = 0
			emit(events.Delta{Kind: d.template.kind, Text: text})
			return
		}
	}
	deltas := d.parse(data)
	for _, delta := range deltas {
		if delta.Kind.IsModelOutput() {
			d.sawOutput = true
		}
		emit(delta)
	}
	if d.misses < maxMisses && isBareText(deltas) {
		d.misses++
		d.learn(data, deltas[0])
	}
}

// parse returns a chunk's deltas, without using the template.
func (d *chunkDecoder) parse(data []byte) (deltas []events.Delta) {
	decodeChunk(data, d.sawOutput, func(delta events.Delta) { deltas = append(deltas, delta) })
	return deltas
}

// learn makes a template of a chunk whose only delta is the one given. The same string
// may appear in another field, so it first checks that changing it changes the delta.
func (d *chunkDecoder) learn(data []byte, delta events.Delta) {
	literal := events.JSON(delta.Text)
	start := bytes.LastIndex(data, literal)
	if start < 0 {
		return
	}
	before, after := data[:start], data[start+len(literal):]
	otherText := delta.Text + "?"
	got := d.parse(slices.Concat(before, events.JSON(otherText), after))
	if isBareText(got) && got[0].Kind == delta.Kind && got[0].Text == otherText {
		d.template = &chunkTemplate{kind: delta.Kind, before: bytes.Clone(before), after: bytes.Clone(after)}
	}
}

// isBareText reports whether deltas are one piece of text or reasoning, and nothing else.
func isBareText(deltas []events.Delta) bool {
	if len(deltas) != 1 || deltas[0].Logprobs != nil || deltas[0].TokenIDs != nil {
		return false
	}
	return deltas[0].Kind == events.KindText || deltas[0].Kind == events.KindReasoning
}

// A chunkTemplate is a chunk with its text left out.
type chunkTemplate struct {
	kind events.DeltaKind
	// before and after enclose the text's JSON string.
	before, after []byte
}

// match returns the text of a chunk that is the template around one non-empty JSON string.
func (t *chunkTemplate) match(data []byte) (text string, ok bool) {
	rest, hasBefore := bytes.CutPrefix(data, t.before)
	literal, hasAfter := bytes.CutSuffix(rest, t.after)
	if !hasBefore || !hasAfter {
		return "", false
	}
	text, ok = plainString(literal)
	if !ok {
		text, ok = unquote(literal)
	}
	return text, ok && text != ""
}

// plainString returns the text of a JSON string that has no escape. Most have none, and need no parser.
func plainString(literal []byte) (text string, isPlain bool) {
	if len(literal) < 2 || literal[0] != '"' || literal[len(literal)-1] != '"' {
		return "", false
	}
	inside := literal[1 : len(literal)-1]
	for _, b := range inside {
		if b == '"' || b == '\\' || b < ' ' {
			return "", false
		}
	}
	return string(inside), utf8.Valid(inside)
}

// unquote is apart from match so that only a string with escapes pays for moving text to the heap.
func unquote(literal []byte) (text string, ok bool) {
	err := json.Unmarshal(literal, &text)
	return text, err == nil
}
