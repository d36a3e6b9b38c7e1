package eventjson

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"respool/events"
)

// A DeltaTemplate writes the delta events of one item, which differ only in
// their sequence number and their text. There is one such event for each token,
// and this is several times as fast as Layout.Event, with the same result.
type DeltaTemplate struct {
	kind events.EventType
	// An event is beforeSequence, its number, beforeText, its quoted text, and afterText.
	beforeSequence, beforeText, afterText []byte
}

// DeltaTemplate makes the template for events like p, which must have an item
// id and an output index, and no logprobs other than an empty list.
func (Layout) DeltaTemplate(p *events.Payload) *DeltaTemplate {
	t := &DeltaTemplate{kind: p.Type}
	t.beforeSequence = fmt.Appendf(nil, `{"type":%s,"sequence_number":`, events.JSON(p.Type))
	t.beforeText = fmt.Appendf(nil, `,"item_id":%s,"output_index":%d`, events.JSON(p.ItemID), *p.OutputIndex)
	if p.ContentIndex != nil {
		t.beforeText = fmt.Appendf(t.beforeText, `,"content_index":%d`, *p.ContentIndex)
	}
	if p.SummaryIndex != nil {
		t.beforeText = fmt.Appendf(t.beforeText, `,"summary_index":%d`, *p.SummaryIndex)
	}
	t.beforeText = append(t.beforeText, `,"delta":`...)
	if p.Logprobs != nil {
		t.afterText = append(t.afterText, `,"logprobs":[]`...)
	}
	t.afterText = append(t.afterText, '}')
	return t
}

// Event writes one event. The text must not be empty.
func (t *DeltaTemplate) Event(sequence int, text string) events.Event {
	const numberAndQuotes = 12
	data := make([]byte, 0, len(t.beforeSequence)+len(t.beforeText)+len(text)+len(t.afterText)+numberAndQuotes)
	data = append(data, t.beforeSequence...)
	data = strconv.AppendInt(data, int64(sequence), 10)
	data = append(data, t.beforeText...)
	data = appendQuoted(data, text)
	data = append(data, t.afterText...)
	return events.Event{Sequence: sequence, Type: t.kind, Data: data}
}

// appendQuoted calls the JSON encoder only for the few tokens that need it.
func appendQuoted(data []byte, text string) []byte {
	if strings.ContainsFunc(text, mayNeedEscape) {
		return append(data, events.JSON(text)...)
	}
	data = append(data, '"')
	data = append(data, text...)
	return append(data, '"')
}

func mayNeedEscape(r rune) bool {
	return r < ' ' || r == '"' || r == '\\' || r == '\u2028' || r == '\u2029' || r == utf8.RuneError
}
