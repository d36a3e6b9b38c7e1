package layout

import (
	"bytes"
	"reflect"

	"respool/events"
	"respool/store/internal/codec"
)

const (
	// maxWholePrompt is the longest prompt that is stored whole. A projector sends one of up to this length in a grant.
	maxWholePrompt = 64 << 10
	// maxCopiedHistory is the longest history that each turn stores again.
	maxCopiedHistory = 8 << 10
	// minInputSpan is the shortest run of input items that is worth a span. It bounds the size of a layout.
	minInputSpan = 1 << 10
	// maxDropped is how many adjacent input items a prompt may leave out, if those before them are still to be found.
	maxDropped = 16
)

// Parts are a prompt and its response's input, in the form in which they are stored.
type Parts struct {
	// Request and Input are the packed columns of the response.
	Request, Input []byte
	// Whole is the encoded prompt. If it is set, the fields below are not.
	Whole []byte
	// Layout and Rest are packed columns.
	Layout, Rest []byte
	// Chunks are all that the layout refers to.
	Chunks []Chunk
}

// Whole returns the parts of a prompt that is stored whole, whatever its length.
func Whole(prompt *events.Prompt, input []events.Item) Parts {
	return Parts{Request: codec.PackDocument(&prompt.Request), Input: codec.PackDocument(input), Whole: events.Encode(prompt)}
}

// Split returns the parts of a prompt, which is whole if it is short. The history goes in chunks only if shareHistory is set.
//
// The layout stands for events.Encode(prompt), except that items of the input may have the ids that they are stored with.
func Split(prompt *events.Prompt, input []events.Item, shareHistory bool) Parts {
	request, encodedInput := events.Encode(&prompt.Request), encodeList(input)
	var (
		parts Parts
		b     builder
	)
	parts.Request, b.layout.Bounds[Request] = codec.PackBlocks(request)
	parts.Input, b.layout.Bounds[Input] = codec.PackBlocks(encodedInput.data)

	ownFrom := max(len(prompt.Items)-mostPromptItems(input, len(prompt.Items)), 0)
	if !shareHistory || isShort(prompt.Items[:ownFrom]) {
		ownFrom = 0
	}
	if ownFrom == 0 && len(request)+len(encodedInput.data) <= maxWholePrompt {
		if whole := events.Encode(prompt); len(whole) <= maxWholePrompt {
			parts.Whole = whole
			return parts
		}
	}

	beforeRequest, beforeItems, afterItems := envelope(prompt)
	b.addText(beforeRequest)
	const versionByte = 1
	b.add(Span{Column: Request, Offset: versionByte, Size: len(request) - versionByte})
	b.addText(beforeItems)
	var history tree
	tail := history.addItems(prompt.Items[:ownFrom])
	b.add(history.spans()...)
	b.addText(tail)
	b.addOwnItems(prompt.Items[ownFrom:], ownFrom > 0, encodedInput)
	b.addText(afterItems)

	parts.Rest, b.layout.Bounds[Rest] = codec.PackBlocks(b.rest)
	parts.Layout, parts.Chunks = codec.PackDocument(&b.layout), history.chunks
	return parts
}

// mostPromptItems returns how many of a prompt's items can have come from its input, so that no text of this turn is taken for history.
func mostPromptItems(input []events.Item, all int) int {
	count := len(input)
	for i := range input {
		switch input[i].Type {
		case events.CompactionItem, events.MCPApprovalResponse: // these change items anywhere before them
			return all
		case events.MCPCall, events.MCPApprovalRequest: // a call and its output
			count++
		}
	}
	return count
}

func isShort(history []events.Item) bool {
	size := 0
	for i := range history {
		// This spares a long text from being encoded only to be measured.
		if len(history[i].Text()) > maxCopiedHistory {
			return false
		}
		size += len(itemJSON(&history[i]))
		if size > maxCopiedHistory {
			return false
		}
	}
	return true
}

// itemJSON returns what events.JSON would. That function scans the item's JSON once more, and changes nothing.
func itemJSON(item *events.Item) []byte {
	data, _ := item.MarshalJSON() // it never fails
	return data
}

// envelope returns what an encoded prompt has around its request and its items.
func envelope(prompt *events.Prompt) (beforeRequest, beforeItems, afterItems []byte) {
	empty := *prompt
	empty.Request, empty.Items = events.Request{}, []events.Item{}
	beforeRequest, afterRequest, _ := bytes.Cut(events.Encode(&empty), events.JSON(&empty.Request))
	itemsAt := bytes.Index(afterRequest, []byte("[]")) + len("[")
	return beforeRequest, afterRequest[:itemsAt], afterRequest[itemsAt:]
}

// An encodedList is a list of items as events.Encode writes it.
type encodedList struct {
	items []events.Item
	data  []byte
	// Item n is data[starts[n]:ends[n]].
	starts, ends []int
}

func encodeList(items []events.Item) *encodedList {
	list := &encodedList{items: items, data: bytes.TrimSuffix(events.Encode([]events.Item{}), []byte("]"))}
	for i := range items {
		if i > 0 {
			list.data = append(list.data, ',')
		}
		list.starts = append(list.starts, len(list.data))
		list.data = append(list.data, itemJSON(&items[i])...)
		list.ends = append(list.ends, len(list.data))
	}
	list.data = append(list.data, ']')
	return list
}

// A builder makes a layout from its start to its end.
type builder struct {
	layout Layout
	rest   []byte
}

func (b *builder) add(spans ...Span) { b.layout.Spans = append(b.layout.Spans, spans...) }

// addText adds text that is stored nowhere else.
func (b *builder) addText(text []byte) {
	last := len(b.layout.Spans) - 1
	if last >= 0 && b.layout.Spans[last].Column == Rest && b.layout.Spans[last].Chunk == nil {
		b.layout.Spans[last].Size += len(text)
	} else {
		b.add(Span{Column: Rest, Offset: len(b.rest), Size: len(text)})
	}
	b.rest = append(b.rest, text...)
}

// addOwnItems adds the items that are in no chunk. It refers to the input for each long run of them that the input has too.
func (b *builder) addOwnItems(items []events.Item, followHistory bool, input *encodedList) {
	places := findInInput(items, input.items)
	for first := 0; first < len(items); {
		if first > 0 || followHistory {
			b.addText([]byte{','})
		}
		if places[first] == notInInput {
			b.addText(itemJSON(&items[first]))
			first++
			continue
		}
		last := first
		for last+1 < len(items) && places[last+1] == places[last]+1 {
			last++
		}
		start, end := input.starts[places[first]], input.ends[places[last]]
		if end-start >= minInputSpan {
			b.add(Span{Column: Input, Offset: start, Size: end - start})
		} else {
			b.addText(input.data[start:end])
		}
		first = last + 1
	}
}

const notInInput = -1

// findInInput returns each item's place in the input, or notInInput. A prompt ends with the input,
// but some of its items may have been changed or left out, so this compares the two from their ends.
func findInInput(items, input []events.Item) []int {
	places := make([]int, len(items))
	expected := len(input) - 1
	for i := len(items) - 1; i >= 0; i-- {
		places[i] = notInInput
		for place := expected; place >= max(expected-maxDropped, 0); place-- {
			if equalButForID(items[i], input[place]) {
				places[i], expected = place, place
				break
			}
		}
		expected--
	}
	return places
}

// equalButForID ignores ids, because the input is given its ids after the prompt is made. No worker reads an item's id.
func equalButForID(a, b events.Item) bool {
	a.ID = b.ID
	return reflect.DeepEqual(a, b)
}
