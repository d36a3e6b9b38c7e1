package codec_test

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/store/internal/codec"
)

// released returns a file of testdata. Commit 196803a wrote these files. They
// stand for users' databases, so they are never written again.
func released(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

// requireReleasedEvents checks that a column contains the events of events.jsonl, numbered from 0.
func requireReleasedEvents(t *testing.T, column []byte) {
	list, err := codec.UnpackEvents(column)
	require.NoError(t, err)
	var lines strings.Builder
	for i, event := range list {
		require.Equal(t, i, event.Sequence)
		fmt.Fprintf(&lines, "%s\n", event.Data)
	}
	require.Equal(t, string(released(t, "events.jsonl")), lines.String())
}

func TestEveryReleasedPackingIsReadable(t *testing.T) {
	for packing := range byte(4) {
		t.Run(fmt.Sprint(packing), func(t *testing.T) {
			column := released(t, fmt.Sprintf("packing%d.bin", packing))
			require.Equal(t, packing, column[0])
			requireReleasedEvents(t, column)
		})
	}
}

func TestAReleasedShortLogIsReadable(t *testing.T) {
	requireReleasedEvents(t, released(t, "short_events.bin"))
	deltas, err := codec.UnpackDeltas(released(t, "short_deltas.bin"))
	require.NoError(t, err)
	require.Equal(t, []events.Delta{
		{Kind: events.KindClock, Time: 1700000000},
		{Kind: events.KindText, Text: "The ", RunsOn: true},
		{Kind: events.KindText, Text: "fox"},
		{Kind: events.KindFinish, Text: "stop"},
		{Kind: events.KindClose, Text: events.CloseDone},
	}, deltas)
}

func TestMetadataDigestsAreTheReleasedOnes(t *testing.T) {
	digests := codec.MetadataDigests(map[string]string{"a": "1", "b": "2"})
	require.Len(t, digests, 2)
	require.Equal(t, "38f3cf73223ff3d0df5ba5f98f5f4c987cc7414b4f2643e24edd1edd941f4626", fmt.Sprintf("%x", digests[0]))
	require.Equal(t, "6687bd0349562f256d44a183291b8f7958f707b8b548ce79c84ddf626673a62a", fmt.Sprintf("%x", digests[1]))
}

func TestSizeChoosesThePacking(t *testing.T) {
	for _, c := range []struct {
		size           int
		pack, packFast byte
	}{{0, 0, 0}, {599, 0, 0}, {600, 0, 2}, {1800, 0, 2}, {1801, 1, 2}} {
		data := bytes.Repeat([]byte("a"), c.size)
		require.Equal(t, c.pack, codec.Pack(data)[0], c.size)
		require.Equal(t, c.packFast, codec.PackFast(data)[0], c.size)
	}
}

func TestPackJSONWritesWhatPackDocumentDoes(t *testing.T) {
	require.Equal(t, codec.PackDocument([]int{1, 2}), codec.PackJSON([]byte(`[1,2]`)))
}

func TestUnpackRefusesDamage(t *testing.T) {
	_, err := codec.Unpack(nil)
	require.ErrorContains(t, err, "empty")
	_, err = codec.Unpack([]byte{4, 'a'})
	require.ErrorContains(t, err, "packing 4 is unknown")
	for _, name := range []string{"packing1.bin", "packing2.bin", "packing3.bin"} {
		column := released(t, name)
		_, err = codec.Unpack(column[:len(column)/2])
		require.Error(t, err, name)
	}
}

func FuzzPack(f *testing.F) {
	f.Add([]byte{})
	f.Add(released(f, "events.jsonl"))
	f.Add(bytes.Repeat(released(f, "events.jsonl"), 2))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, column := range [][]byte{codec.Pack(data), codec.PackFast(data)} {
			unpacked, err := codec.Unpack(column)
			require.NoError(t, err)
			require.True(t, bytes.Equal(data, unpacked))
		}
	})
}

// textEvents returns consecutive delta events whose texts have these sizes.
func textEvents(first int, sizes ...int) []events.Event {
	var list []events.Event
	for i, size := range sizes {
		payload := events.Payload{Type: events.TextDelta, Sequence: first + i, Delta: strings.Repeat("a", size)}
		list = append(list, payload.Event())
	}
	return list
}

func TestAShortLogJoinsItsRowsUntilItIsTooLong(t *testing.T) {
	deltas := []events.Delta{{Kind: events.KindText, Text: "a"}, {Kind: events.KindText, Text: "b"}}
	list := textEvents(0, 5000, 5000, 5000)
	log := new(codec.ShortLog).Add(deltas[:1], events.EncodeEvents(0, list[:1])).Add(deltas[1:], events.EncodeEvents(1, list[1:2]))

	packedDeltas, packedEvents, err := log.Pack()
	require.NoError(t, err)
	gotDeltas, err := codec.UnpackDeltas(packedDeltas)
	require.NoError(t, err)
	require.Equal(t, deltas, gotDeltas)
	gotEvents, err := codec.UnpackEvents(packedEvents)
	require.NoError(t, err)
	require.Equal(t, list[:2], gotEvents)

	tooLong := log.Add(nil, events.EncodeEvents(2, list[2:]))
	require.Nil(t, tooLong)
	require.Nil(t, tooLong.Add(nil, events.EncodeEvents(3, nil)))
}

func TestSegmentsKeepTheLogAndBreakWhereTheyShould(t *testing.T) {
	const small, medium, large = 10, 30 << 10, 32 << 10
	threeMedium := []int{medium, medium, medium}
	// A place is a row's first_sequence, first_delta and event_count.
	type place [3]int32
	for name, c := range map[string]struct {
		// hot has the sizes of each row's events. Each row has one delta.
		hot  [][]int
		want []place
	}{
		"small rows merge":                 {[][]int{{small}, {}, {small, small}}, []place{{0, 0, 3}}},
		"a full segment takes no more":     {[][]int{threeMedium, threeMedium, threeMedium, {small}}, []place{{0, 0, 9}, {9, 3, 1}}},
		"a large event starts a segment":   {[][]int{{small}, {large, small}}, []place{{0, 0, 1}, {1, 1, 2}}},
		"a row splits at its large event":  {[][]int{{small}, {small, large, large}}, []place{{0, 0, 2}, {2, 1, 2}}},
		"the first row splits in that way": {[][]int{{small, large}}, []place{{0, 0, 1}, {1, 0, 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			var (
				segments              codec.Segments
				wantDeltas, gotDeltas []events.Delta
				wantEvents, gotEvents []events.Event
				got                   []place
			)
			for i, sizes := range c.hot {
				first := len(wantEvents)
				wantEvents = append(wantEvents, textEvents(first, sizes...)...)
				wantDeltas = append(wantDeltas, events.Delta{Kind: events.KindText, Text: fmt.Sprint(i)})
				row := codec.Row{
					FirstSequence: int32(first), FirstDelta: int32(i), EventCount: int32(len(sizes)),
					Deltas: codec.PackFast(events.EncodeDeltas(wantDeltas[i:])),
					Events: codec.PackFast(events.EncodeEvents(first, wantEvents[first:])),
				}
				require.NoError(t, segments.Add(row))
				clear(row.Deltas) // as the driver reuses its buffer for the next row
				clear(row.Events)
			}
			rows, err := segments.Rows()
			require.NoError(t, err)
			for _, row := range rows {
				got = append(got, place{row.FirstSequence, row.FirstDelta, row.EventCount})
				deltas, err := codec.UnpackDeltas(row.Deltas)
				require.NoError(t, err)
				gotDeltas = append(gotDeltas, deltas...)
				list, err := codec.UnpackEvents(row.Events)
				require.NoError(t, err)
				gotEvents = append(gotEvents, list...)
			}
			require.Equal(t, c.want, got)
			require.Equal(t, wantDeltas, gotDeltas)
			require.Equal(t, wantEvents, gotEvents)
		})
	}
}

func TestSegmentsRefuseADamagedRow(t *testing.T) {
	var segments codec.Segments
	err := segments.Add(codec.Row{Deltas: codec.Pack(events.EncodeDeltas(nil)), Events: codec.Pack([]byte{9})})
	require.ErrorContains(t, err, "encoding version 9")
}
