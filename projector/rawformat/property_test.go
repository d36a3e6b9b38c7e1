package rawformat_test

import (
	"encoding/json"
	"flag"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"respool/projector/rawformat"
)

// TestMain fixes rapid's seed, so that a failure repeats. The command line is
// parsed later, and so may still choose another with -rapid.seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func forEachFormat(t *testing.T, property func(t *rapid.T, format string)) {
	for _, format := range rawformat.Names() {
		t.Run(format, rapid.MakeCheck(func(t *rapid.T) { property(t, format) }))
	}
}

func drawChunks(t *rapid.T, text string) []string {
	var chunks []string
	for text != "" {
		n := rapid.IntRange(1, min(len(text), 24)).Draw(t, "size")
		chunks, text = append(chunks, text[:n]), text[n:]
	}
	return chunks
}

// optionsFrom maps a byte to any combination of options.
func optionsFrom(b uint8) rawformat.Options {
	o := rawformat.Options{Tools: offeredTools(), Start: rawformat.Start(b & 3), Continued: b&4 != 0, Repair: b>>5&3 != 3}
	if b>>3&3 == 3 {
		o.Tools = nil
	}
	return o
}

func TestTranscriptsRoundTrip(t *testing.T) {
	forEachFormat(t, func(t *rapid.T, format string) {
		tr := drawTranscript(t, format)
		require.Equal(t, tr.want, parse(t, format, tr.options, drawChunks(t, tr.text)...), "%q", tr.text)
	})
}

func TestAnyChunkingOfDamagedTextAgrees(t *testing.T) {
	forEachFormat(t, func(t *rapid.T, format string) {
		text := drawTranscript(t, format).text
		scraps := append(markerScraps(format), "</parameter>", "</function>", " ", "\n", "x", "tide(", "True")
		scraps = append(scraps, strings.Split(`{}[]()"'\,:=`, "")...)
		for range rapid.IntRange(0, 4).Draw(t, "edits") {
			from := rapid.IntRange(0, len(text)).Draw(t, "from")
			to := rapid.IntRange(from, min(len(text), from+12)).Draw(t, "to")
			text = text[:from] + drawFrom(t, scraps, 3) + text[to:]
		}
		o := optionsFrom(rapid.Uint8().Draw(t, "options"))
		checkAnyText(t, format, o, text, 1)
		require.Equal(t, parse(t, format, o, text), parse(t, format, o, drawChunks(t, text)...), "%q", text)
	})
}

// A cut leaves the finished calls as they were. The last call is either one of
// those, or is reported cut and contains the unfinished start of a JSON value.
func TestCutAtAnyByte(t *testing.T) {
	forEachFormat(t, func(t *rapid.T, format string) {
		tr := drawTranscript(t, format)
		want := callArguments(tr.want)
		// Neighbouring cuts land in every part of a marker.
		from := rapid.IntRange(0, len(tr.text)).Draw(t, "cut")
		for cut := from; cut <= min(len(tr.text), from+24); cut++ {
			text := tr.text[:cut]
			pieces := parse(t, format, tr.options, text)
			checkOrder(t, pieces)
			got := callArguments(pieces)
			if last := len(got) - 1; slices.Contains(pieces, rawformat.Piece{Kind: rawformat.CallCut}) {
				if got[last] != "" {
					err := json.NewDecoder(strings.NewReader(got[last])).Decode(new(json.RawMessage))
					require.ErrorIs(t, err, io.ErrUnexpectedEOF, "%q gave %q", text, pieces)
				}
				got = got[:last]
			}
			require.True(t, slices.Equal(want[:len(got)], got), "%q gave %q", text, pieces)
		}
	})
}

func callArguments(pieces []rawformat.Piece) []string {
	var calls []string
	for _, piece := range pieces {
		switch piece.Kind {
		case rawformat.CallStart:
			calls = append(calls, "")
		case rawformat.CallArguments:
			calls[len(calls)-1] += piece.Text
		}
	}
	return calls
}
