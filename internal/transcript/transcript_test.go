package transcript

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"respool/events"
	"respool/internal/testkit"
)

func text(s string) events.Delta    { return events.Delta{Kind: events.KindText, Text: s} }
func thought(s string) events.Delta { return events.Delta{Kind: events.KindReasoning, Text: s} }

func call(index int, id, name, arguments string) events.Delta {
	return events.Delta{Kind: events.KindCall, Call: &events.CallHead{Index: &index, ID: id, Name: name}, Text: arguments}
}

func record(deltas ...events.Delta) *Recorder {
	r := &Recorder{}
	for i := range deltas {
		r.Add(&deltas[i])
	}
	return r
}

// match returns the new part of a stream, and whether the stream has repeated all that was recorded.
func match(recorded, stream []events.Delta) (fresh []events.Delta, same bool) {
	m := NewMatcher(record(recorded...).Segments())
	for _, d := range stream {
		part, same := m.Match(d)
		if !same {
			return nil, false
		}
		if part != nil {
			fresh = append(fresh, *part)
		}
	}
	return fresh, m.CaughtUp()
}

type deltas = []events.Delta

func TestMatch(t *testing.T) {
	for name, c := range map[string]struct{ recorded, stream, fresh deltas }{
		"a delta that passes the end is cut": {deltas{text("a"), text("b")}, deltas{text("abc"), text("d")}, deltas{text("c"), text("d")}},
		"nothing new":                        {deltas{text("ab")}, deltas{text("a"), text(""), text("b")}, nil},
		"a new segment":                      {deltas{thought("a")}, deltas{thought("a"), text("b")}, deltas{text("b")}},
		"a call keeps its first id, and is not named twice": {
			deltas{call(0, "old", "f", `{"a`)},
			deltas{call(0, "new", "f", `{"a":`), call(0, "new", "", "1}"), call(1, "next", "g", "")},
			deltas{call(0, "old", "", `":`), call(0, "old", "", "1}"), call(1, "next", "g", "")},
		},
		"a name that comes after the id": {
			deltas{call(0, "old", "", "")}, deltas{call(0, "new", "f", "")}, deltas{call(0, "old", "f", "")},
		},
		"calls that share an index": {
			deltas{call(0, "a", "f", "{}"), call(0, "b", "f", "{")},
			deltas{call(0, "c", "f", "{}"), call(0, "d", "f", "{}")},
			deltas{call(0, "b", "", "}")},
		},
	} {
		fresh, same := match(c.recorded, c.stream)
		require.True(t, same, name)
		require.Equal(t, c.fresh, fresh, name)
	}
}

func TestAnyDifferenceIsFound(t *testing.T) {
	for name, c := range map[string]struct{ recorded, stream deltas }{
		"other text":             {deltas{text("ab")}, deltas{text("a"), text("c")}},
		"other whitespace":       {deltas{text("a\n")}, deltas{text("a \n")}},
		"less text":              {deltas{text("ab")}, deltas{text("a")}},
		"no text":                {deltas{call(0, "a", "f", "")}, nil},
		"another kind":           {deltas{text("a")}, deltas{thought("a")}},
		"a shorter thought":      {deltas{thought("ab"), text("c")}, deltas{thought("a"), text("c")}},
		"a longer thought":       {deltas{thought("a"), text("c")}, deltas{thought("a"), thought("b"), text("c")}},
		"a segment left out":     {deltas{thought("a"), text("b")}, deltas{thought("a"), call(0, "a", "f", "b")}},
		"another tool":           {deltas{call(0, "a", "f", "{")}, deltas{call(0, "a", "g", "{}")}},
		"two calls become one":   {deltas{call(0, "a", "f", "{}"), call(1, "b", "f", "{}")}, deltas{call(0, "a", "f", "{}{}")}},
		"a call that lacks name": {deltas{call(0, "a", "f", ""), text("b")}, deltas{call(0, "a", "", ""), text("b")}},
	} {
		_, same := match(c.recorded, c.stream)
		require.False(t, same, name)
	}
}

// chunk cuts segments into deltas at random, as one run of an engine might.
func chunk(t *rapid.T, segments []events.Segment, run string) (list deltas) {
	for i, segment := range segments {
		for first := true; first || segment.Text != ""; first = false {
			size := rapid.IntRange(1, len(segment.Text)).Draw(t, "size")
			d := events.Delta{Kind: segment.Kind, Text: segment.Text[:size]}
			if segment.Kind == events.KindCall {
				d = call(i, "", "", d.Text)
				if first {
					d = call(i, fmt.Sprint(run, i), "f", d.Text)
				}
			}
			list, segment.Text = append(list, d), segment.Text[size:]
		}
	}
	return list
}

func TestAnyCutOfAnyChunkingIsCompletedByAnyOther(t *testing.T) {
	testkit.Check(t, 1000, func(t *rapid.T) {
		kinds := rapid.SampledFrom([]events.DeltaKind{events.KindText, events.KindReasoning, events.KindCall})
		var segments []events.Segment
		for _, kind := range rapid.SliceOfN(kinds, 1, 5).Draw(t, "kinds") {
			segments = append(segments, events.Segment{Kind: kind, Text: rapid.StringMatching(`[ab ]{1,5}`).Draw(t, "text")})
		}
		first := chunk(t, segments, "first")
		sent := first[:rapid.IntRange(1, len(first)).Draw(t, "cut")]
		fresh, same := match(sent, chunk(t, segments, "second"))
		require.True(t, same)

		want, got := record(first...).Segments(), record(append(sent[:len(sent):len(sent)], fresh...)...).Segments()
		require.Len(t, got, len(want))
		for i := range want {
			got[i].Call.ID = want[i].Call.ID // a call that began after the cut has the second run's id
		}
		require.Equal(t, want, got)
	})
}

func TestTokenIDsCountOnceTheirTextIsSent(t *testing.T) {
	withIDs := func(s string, ids ...int) events.Delta {
		return events.Delta{Kind: events.KindText, Text: s, TokenIDs: ids}
	}
	r := record(withIDs("", 1), withIDs("a", 2), withIDs("", 3))
	require.Equal(t, []int{1, 2}, r.TokenIDs())
	r.DropIDsWithoutText()
	r.Add(new(withIDs("b", 3, 4)))
	require.Equal(t, []int{1, 2, 3, 4}, r.TokenIDs())
}
