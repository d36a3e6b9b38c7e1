package fold

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"respool/events"
	"respool/internal/testkit"
)

// upToFirstStop is the plain way to do what a stopMatcher does.
func upToFirstStop(text string, stops []string) (before, found string) {
	for end := range len(text) + 1 {
		for _, stop := range stops {
			if stop != "" && strings.HasSuffix(text[:end], stop) && len(stop) > len(found) {
				found = stop
			}
		}
		if found != "" {
			return text[:end-len(found)], found
		}
	}
	return text, ""
}

func checkStopMatcher(t require.TestingT, stops, pieces []string) {
	m := newStopMatcher(stops)
	got := ""
	for i := 0; i < len(pieces) && m.found == ""; i++ {
		got += m.feed(pieces[i])
	}
	got += m.flush()
	want, found := upToFirstStop(strings.Join(pieces, ""), stops)
	require.Equal(t, []string{want, found}, []string{got, m.found})
}

func TestTheFirstStopSequenceIsFoundWhereverTheTextIsCut(t *testing.T) {
	testkit.Check(t, 1000, func(t *rapid.T) {
		stops := rapid.SliceOfN(rapid.StringMatching(`[abé]{1,5}`), 1, 3).Draw(t, "stops")
		checkStopMatcher(t, stops, rapid.SliceOf(rapid.StringMatching(`[abé]{0,4}`)).Draw(t, "pieces"))
	})
}

func FuzzStopMatcher(f *testing.F) {
	f.Add("aab", "ba", "aa", "ab")
	f.Fuzz(func(t *testing.T, stop, otherStop, piece, nextPiece string) {
		checkStopMatcher(t, []string{stop + ".", otherStop}, []string{piece, nextPiece})
	})
}

func TestAnEngineThatGoesOnAfterAStopSequenceIsNotWaitedFor(t *testing.T) {
	f := begin(t, Newest, &events.Request{Stop: []string{"END"}})
	f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: 1}})
	f.Apply(&events.Delta{Kind: events.KindText, Text: "High ", RunsOn: true})
	f.Apply(&events.Delta{Kind: events.KindText, Text: "END", RunsOn: true})
	for range f.rules.MaxDeltasAfterStop {
		require.Equal(t, events.InProgress, f.State().Status)
		f.Apply(&events.Delta{Kind: events.KindText, Text: " more"})
	}
	require.Equal(t, []string{"message completed High "}, testkit.Outline(f.Response().Output))
	require.Equal(t, 2, f.Response().Usage.OutputTokens)
}
