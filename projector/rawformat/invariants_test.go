package rawformat_test

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"respool/projector/rawformat"
)

func newParser(t require.TestingT, format string, o rawformat.Options) *rawformat.Parser {
	p, err := rawformat.New(format, o)
	require.NoError(t, err)
	return p
}

func isFragment(k rawformat.Kind) bool {
	return k == rawformat.Text || k == rawformat.Reasoning || k == rawformat.CallArguments
}

// parse feeds the chunks, flushes, and joins adjacent fragments of a kind.
func parse(t require.TestingT, format string, o rawformat.Options, chunks ...string) []rawformat.Piece {
	return parseTo(t, format, o, rawformat.EndingUnknown, chunks...)
}

// parseTo is parse for text whose ending is known.
func parseTo(t require.TestingT, format string, o rawformat.Options, ending rawformat.Ending, chunks ...string) []rawformat.Piece {
	p := newParser(t, format, o)
	var pieces []rawformat.Piece
	wholeCharacters := true
	for _, chunk := range chunks {
		wholeCharacters = wholeCharacters && utf8.ValidString(chunk)
		pieces = append(pieces, p.Feed(chunk)...)
	}
	fed := len(pieces)
	pieces = append(pieces, p.FlushAt(ending)...)
	require.Empty(t, p.Flush(), "a second Flush has nothing left to release")

	var joined []rawformat.Piece
	for i, piece := range pieces {
		switch {
		case wholeCharacters && !utf8.ValidString(piece.Text):
			require.Failf(t, "split character", "%q", piece)
		case (piece.Text != "") != (isFragment(piece.Kind) || piece.Kind == rawformat.CallStart):
			require.Failf(t, "text missing or out of place", "%q", piece)
		case piece.Kind == rawformat.CallCut && (i < fed || i != len(pieces)-1):
			require.Failf(t, "CallCut is not the last piece of Flush", "%q", pieces)
		}
		if last := len(joined) - 1; last >= 0 && joined[last].Kind == piece.Kind && isFragment(piece.Kind) {
			joined[last].Text += piece.Text
		} else {
			joined = append(joined, piece)
		}
	}
	return joined
}

// checkOrder requires that the parts of a call lie within one, and that a cut
// call does not look whole.
func checkOrder(t require.TestingT, pieces []rawformat.Piece) {
	var previous rawformat.Piece
	for _, piece := range pieces {
		switch piece.Kind {
		case rawformat.CallArguments:
			require.Equal(t, rawformat.CallStart, previous.Kind, "%q", pieces)
		case rawformat.CallEnd:
			require.Equal(t, rawformat.CallArguments, previous.Kind, "%q", pieces)
		case rawformat.CallCut:
			require.Contains(t, []rawformat.Kind{rawformat.CallStart, rawformat.CallArguments}, previous.Kind, "%q", pieces)
			require.False(t, previous.Kind == rawformat.CallArguments && json.Valid([]byte(previous.Text)), "%q", pieces)
		default:
			require.NotEqual(t, rawformat.CallStart, previous.Kind, "a call has arguments or is cut: %q", pieces)
		}
		previous = piece
	}
	require.NotEqual(t, rawformat.CallStart, previous.Kind, "a call has arguments or is cut: %q", pieces)
}

// checkAnyText requires what must be true whatever a model writes. It divides the
// text by characters, and into chunks of size bytes.
func checkAnyText(t require.TestingT, format string, o rawformat.Options, text string, size int) {
	var chunks []string
	for chunk := range slices.Chunk([]byte(text), size) {
		chunks = append(chunks, string(chunk))
	}
	for _, ending := range []rawformat.Ending{rawformat.EndingFinished, rawformat.EndingCut} {
		whole := parseTo(t, format, o, ending, text)
		checkOrder(t, whole)
		require.Equal(t, whole, parseTo(t, format, o, ending, chunks...), "%q in chunks of %d, with ending %d", text, size, ending)
	}
	whole := parse(t, format, o, text)
	checkOrder(t, whole)
	require.Equal(t, whole, parse(t, format, o, chunks...), "%q in chunks of %d", text, size)
	require.Equal(t, whole, parse(t, format, o, strings.Split(text, "")...), "%q by character", text)

	hasCall := slices.ContainsFunc(whole, func(p rawformat.Piece) bool { return p.Kind == rawformat.CallStart })
	require.False(t, hasCall && len(o.Tools) == 0, "a call with no tools offered: %q", text)
	// Harmony's headers are words that rightly produce no output.
	if !hasCall && format != "harmony" {
		checkNothingVanished(t, format, text, whole)
	}
}

// checkNothingVanished requires that the pieces contain the whole text, in order,
// apart from whitespace, thought tags and end-of-turn tokens.
func checkNothingVanished(t require.TestingT, format, text string, pieces []rawformat.Piece) {
	var output strings.Builder
	for _, piece := range pieces {
		output.WriteString(piece.Text)
	}
	droppable := []string{" ", "\n", "\t", "\r", "<|channel>thought"}
	for _, marker := range rawformat.Markers(format) {
		if name := strings.ToLower(marker); !strings.Contains(name, "call") && !strings.Contains(name, "python") {
			droppable = append(droppable, marker)
		}
	}
	// A marker may be dropped in one place and be data in another, so every way
	// of reading the text is followed. A position is {in text, in output}.
	out, seen := output.String(), map[[2]int]bool{}
	for todo := [][2]int{{}}; len(todo) > 0; {
		at := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		i, j := at[0], at[1]
		if i == len(text) && j == len(out) {
			return
		}
		if seen[at] || i == len(text) {
			continue
		}
		seen[at] = true
		for _, d := range droppable {
			if strings.HasPrefix(text[i:], d) {
				todo = append(todo, [2]int{i + len(d), j})
			}
		}
		if j < len(out) && text[i] == out[j] {
			todo = append(todo, [2]int{i + 1, j + 1})
		}
	}
	require.Failf(t, "text vanished or was invented", "%q gave %q", text, pieces)
}
