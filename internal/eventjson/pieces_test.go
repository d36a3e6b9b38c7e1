package eventjson_test

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/eventjson"
)

func TestAnEventInPiecesHasTheBytesOfTheWholeEvent(t *testing.T) {
	const awkward = "é\u2028😀\"\\\n\x00<\xff\xf0\x9f\x80\x80\x80\x80\x80"
	var layout eventjson.Layout
	// Each padding puts the end of the first chunk at another byte of the awkward text.
	for padding := range len(awkward) + 1 {
		text := strings.Repeat("a", 256<<10-padding) + awkward
		payload := &events.Payload{Type: events.ResponseCompleted, Text: &text, Response: &events.Response{
			Instructions: new(strings.Repeat("@long-text@0@long-text@", padding%2)), // a user may send the marker
			Output:       []events.Item{{Type: events.FunctionCall, Arguments: text[250<<10:]}, {Content: []events.Part{{Text: text[200<<10:]}}}},
		}}
		want := layout.Event(payload).Data
		event, pieces := layout.EventOrPieces(payload)
		require.Nil(t, event.Data)
		require.Len(t, pieces, 7)
		require.True(t, bytes.Equal(want, pieces.Join()), "with a padding of %d", padding)
		if padding == 0 {
			require.True(t, pieces.Equal(want))
			require.False(t, pieces.Equal(want[:len(want)-1]))
			require.False(t, pieces.Equal(append(want, ' ')))
		}
	}
}

func TestAShortEventStaysWhole(t *testing.T) {
	payload := &events.Payload{Type: events.TextDone, Text: new(strings.Repeat("a", 100_000))}
	event, pieces := eventjson.Layout{}.EventOrPieces(payload)
	require.Nil(t, pieces)
	require.Equal(t, eventjson.Layout{}.Event(payload), event)
}
