package uplink

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func split(t *testing.T, delta events.Delta) []events.Delta {
	pieces := AppendPieces(nil, delta)
	deltas, err := events.DecodeDeltas(slices.Concat(events.EncodeDeltas(nil), slices.Concat(pieces...)))
	require.NoError(t, err)
	require.Len(t, deltas, len(pieces))
	return deltas
}

func TestALongTextIsSplitBetweenCharacters(t *testing.T) {
	for padding := range utf8.UTFMax {
		text := strings.Repeat("a", padding) + strings.Repeat("🌊", maxPiece/2)
		call := &events.CallHead{Index: new(1), ID: "id", Name: "tide"}
		var joined, names string
		for _, piece := range split(t, events.Delta{Kind: events.KindCall, Call: call, Text: text}) {
			require.LessOrEqual(t, len(piece.Text), maxPiece)
			require.Equal(t, "id", piece.Call.ID)
			joined, names = joined+piece.Text, names+piece.Call.Name
		}
		require.Equal(t, text, joined)
		require.Equal(t, "tide", names)
	}
}

func TestManyLogprobsGoAheadOfTheirText(t *testing.T) {
	logprobs := make([]events.Logprob, 2000)
	for i := range logprobs {
		logprobs[i].Logprob = float64(i)
	}
	pieces := split(t, events.Delta{Kind: events.KindText, Text: "a", Logprobs: logprobs})
	require.Greater(t, len(pieces), 2)
	var joined []events.Logprob
	for i, piece := range pieces {
		joined = append(joined, piece.Logprobs...)
		require.Equal(t, i == len(pieces)-1, piece.Text == "a")
	}
	require.Equal(t, logprobs, joined)
}
