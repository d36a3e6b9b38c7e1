package gpu

import (
	"bytes"
	"encoding/json"
	"unicode/utf8"

	"respool/events"
)

// maxMisses ends the attempt on an engine whose chunks differ each time.
const maxMisses = 8

// A mould decodes the chunks that differ from an earlier one only in their text,
// which is nearly all of them, without parsing the rest again.
type mould struct {
	kind events.DeltaKind
	// before and after enclose the text's JSON string. Before is nil until a chunk has been learnt.
	before, after []byte
	misses        int
	// begun is set once the model has said anything.
	begun bool
}

// decode emits exactly what decodeChunk would.
func (m *mould) decode(data []byte, emit func(events.Delta)) {
	if text, ok := m.match(data); ok {
		m.misses = 0
		emit(events.Delta{Kind: m.kind, Text: text})
		return
	}
	deltas := m.decodeAll(data)
	for _, delta := range deltas {
		m.begun = m.begun || delta.Kind <= events.KindCall
		emit(delta)
	}
	if m.misses < maxMisses && isBareText(deltas) {
		m.misses++
		m.learn(data, deltas[0])
	}
}

func (m *mould) decodeAll(data []byte) (deltas []events.Delta) {
	decodeChunk(data, m.begun, func(d events.Delta) { deltas = append(deltas, d) })
	return deltas
}

func isBareText(deltas []events.Delta) bool {
	return len(deltas) == 1 && deltas[0].Logprobs == nil && (deltas[0].Kind == events.KindText || deltas[0].Kind == events.KindReasoning)
}

func (m *mould) match(data []byte) (text string, ok bool) {
	rest, opens := bytes.CutPrefix(data, m.before)
	literal, closes := bytes.CutSuffix(rest, m.after)
	if m.before == nil || !opens || !closes || len(literal) < 3 || literal[0] != '"' || literal[len(literal)-1] != '"' {
		return "", false
	}
	inside := literal[1 : len(literal)-1]
	for _, b := range inside {
		if b == '"' || b == '\\' || b < ' ' {
			return unquote(literal)
		}
	}
	return string(inside), utf8.Valid(inside)
}

func unquote(literal []byte) (text string, ok bool) {
	err := json.Unmarshal(literal, &text)
	return text, err == nil
}

// learn finds a chunk's text in it, and proves the place right by putting other text there.
func (m *mould) learn(data []byte, said events.Delta) {
	literal := events.JSON(said.Text)
	at := bytes.LastIndex(data, literal)
	if at < 0 {
		return
	}
	before, after, probe := bytes.Clone(data[:at]), bytes.Clone(data[at+len(literal):]), said.Text+"?"
	if got := m.decodeAll(bytes.Join([][]byte{before, after}, events.JSON(probe))); isBareText(got) && got[0].Kind == said.Kind && got[0].Text == probe {
		m.kind, m.before, m.after = said.Kind, before, after
	}
}
