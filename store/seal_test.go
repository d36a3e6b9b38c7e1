package store_test

import (
	"bytes"
	"encoding/base64"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
	"respool/store"
)

func TestSealingUnpacksNoHugeRowAndOnlySoMuchAtATime(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	id, lease := accept(t, s), renew(t, s, "a")[0]
	random := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random)
	huge := []byte(base64.StdEncoding.EncodeToString(random))
	sizeable := bytes.Repeat([]byte("a"), 9<<20)

	// The first call has room for the rows up to the second sizeable one.
	texts := [][]byte{huge, []byte("a"), sizeable, sizeable, []byte("b"), huge, []byte("c")}
	var want []events.Event
	for i, text := range texts {
		data := append(append([]byte(`{"type":"response.output_text.done","text":"`), text...), `"}`...)
		want = append(want, events.Event{Sequence: i + 1, Type: events.TextDone, Data: data})
		write := store.Write{
			ID: id, Lease: lease, FoldVersion: 1, FirstDelta: i + 1, Deltas: []events.Delta{{Kind: events.KindText}},
			FirstSequence: i + 1, EventCount: 1, Events: events.EncodeEvents(i+1, want[i:]),
		}
		if i == len(texts)-1 {
			write.End = &store.End{Response: &events.Response{Status: events.Completed}}
		}
		require.NoError(t, s.Commit(t.Context(), []store.Write{write}))
	}

	for _, wantHot := range [][]int{{5, 6, 7}, {6}} {
		sealed, err := s.Seal(t.Context(), []int{0}, 10)
		require.NoError(t, err)
		require.Equal(t, 1, sealed)
		require.Equal(t, wantHot, testkit.Query[[]int](t, url, `SELECT array_agg(first_sequence ORDER BY first_sequence) FROM log_hot`))
	}
	require.True(t, testkit.Query[bool](t, url, `SELECT sealed FROM responses`))
	for read := 0; read < len(want); {
		page, err := s.Events(t.Context(), id, read+1)
		require.NoError(t, err)
		require.NotEmpty(t, page)
		for _, event := range page {
			require.True(t, bytes.Equal(want[read].Data, event.Data), "event %d", event.Sequence)
			read++
		}
	}
}
