package store_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
	"respool/store"
)

func TestMain(m *testing.M) { os.Exit(testkit.Run(m)) }

func event(sequence int) events.Event {
	return (&events.Payload{Type: events.TextDelta, Sequence: sequence, Delta: fmt.Sprintf("%0100d\x00", sequence)}).Event()
}

// newAccepted returns a new response of partition 0.
func newAccepted() *store.Accepted {
	id := events.ResponseID(time.Now().UnixMilli(), [12]byte([]byte(testkit.Name())[4:]))
	return &store.Accepted{
		ID: id, Tenant: "t", CreatedAt: time.Now(), Status: events.Queued, Created: event(0),
		Prompt: &events.Prompt{Request: events.Request{Model: "m", Store: true}},
	}
}

// accept stores a new response of partition 0.
func accept(t testing.TB, s *store.Store) string {
	a := newAccepted()
	require.NoError(t, s.Accept(t.Context(), a))
	return a.ID
}

// write adds the event and the delta that have this number.
func write(id string, lease store.Lease, n int) store.Write {
	return store.Write{
		ID: id, Lease: lease, FirstDelta: n, Deltas: []events.Delta{{Kind: events.KindText, Text: "a"}},
		FirstSequence: n, EventCount: 1, Events: events.EncodeEvents(n, []events.Event{event(n)}),
	}
}

func renew(t testing.TB, s *store.Store, owner string) map[int]store.Lease {
	leases, err := s.RenewLeases(t.Context(), owner, time.Hour)
	require.NoError(t, err)
	held := map[int]store.Lease{}
	for _, lease := range leases {
		held[lease.Partition] = lease
	}
	return held
}

func TestPartitionsSpreadEvenlyAndAreNeverShared(t *testing.T) {
	t.Parallel()
	s, _ := testkit.Store(t)
	require.Len(t, renew(t, s, "a"), store.Partitions)
	require.Empty(t, renew(t, s, "b"))
	require.Empty(t, renew(t, s, "c"))
	held := map[int]bool{}
	for _, owner := range []string{"a", "b", "c"} {
		leases := renew(t, s, owner)
		require.InDelta(t, store.Partitions/3.0, len(leases), 0.7, owner)
		for partition := range leases {
			require.False(t, held[partition])
			held[partition] = true
		}
	}
	require.Len(t, held, store.Partitions)

	require.NoError(t, s.ReleaseLeases(t.Context(), "a"))
	require.Len(t, renew(t, s, "b"), store.Partitions/2)
}

func TestAReplacedProjectorWritesNothing(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	id, old := accept(t, s), renew(t, s, "old")[0]
	require.NoError(t, s.Commit(t.Context(), []store.Write{write(id, old, 1)}))
	err := s.Commit(t.Context(), []store.Write{write(id, old, 1)})
	require.True(t, store.IsBadData(err), "the key stops a second write from the same place")

	testkit.Exec(t, url, `UPDATE partitions SET expires_at = now(); UPDATE projectors SET expires_at = now()`)
	successor := renew(t, s, "new")[0]
	late := write(id, old, 2)
	late.Items, late.End = map[int]events.Item{0: {Type: events.Message}}, &store.End{Response: &events.Response{Status: events.Failed}}
	require.ErrorIs(t, s.Commit(t.Context(), []store.Write{late}), store.ErrFenced)

	response, err := s.Response(t.Context(), "t", id)
	require.NoError(t, err)
	require.Equal(t, events.Queued, response.Status)
	require.Empty(t, response.Output)
	require.NoError(t, s.Commit(t.Context(), []store.Write{write(id, successor, 2)}))

	_, err = s.AdvanceEpochs(t.Context(), "new")
	require.NoError(t, err)
	require.ErrorIs(t, s.Commit(t.Context(), []store.Write{write(id, successor, 3)}), store.ErrFenced, "a commit that arrives late")
}

func TestAShortLogIsSealedByItsLastCommitUnlessItsWriterIsBehind(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	id, lease := accept(t, s), renew(t, s, "a")[0]
	ending := func(n int) []store.Write {
		w := write(id, lease, n)
		w.End = &store.End{Response: &events.Response{Status: events.Completed}, Earlier: new(store.ShortLog)}
		for i := range n {
			w.End.Earlier = w.End.Earlier.Add(w.Deltas, write(id, lease, i).Events)
		}
		return []store.Write{w}
	}
	require.NoError(t, s.Commit(t.Context(), []store.Write{write(id, lease, 1)}))
	require.True(t, store.IsBadData(s.Commit(t.Context(), ending(1))))
	require.NoError(t, s.Commit(t.Context(), ending(2)))
	log, err := s.Events(t.Context(), id, 0)
	require.NoError(t, err)
	require.Equal(t, []events.Event{event(0), event(1), event(2)}, log)
	require.Zero(t, testkit.Query[int](t, url, `SELECT count(*) FROM log_hot`))
}

func TestALogReadsTheSameAtEveryStepOfSealing(t *testing.T) {
	t.Parallel()
	const length = 5000
	s, url := testkit.Store(t)
	id, lease := accept(t, s), renew(t, s, "a")[0]
	want := []events.Event{event(0)}
	var writes []store.Write
	for n := 1; n < length; n++ {
		want, writes = append(want, event(n)), append(writes, write(id, lease, n))
	}
	// The last commit has a short event, and then one that repeats a long answer.
	last := &writes[length-2]
	want = append(want, (&events.Payload{Type: events.TextDone, Sequence: length, Text: new(strings.Repeat("a", 100_000))}).Event())
	last.EventCount, last.Events = 2, events.EncodeEvents(length-1, want[length-1:])
	last.End = &store.End{Response: &events.Response{Status: events.Completed}}
	require.NoError(t, s.Commit(t.Context(), writes))

	steps := 0
	for sealed := 1; sealed > 0; steps++ {
		for _, from := range []int{0, 2047, 2048, length - 1, length} {
			var got []events.Event
			for from+len(got) < len(want) {
				page, err := s.Events(t.Context(), id, from+len(got))
				require.NoError(t, err)
				require.NotEmpty(t, page)
				got = append(got, page...)
			}
			require.Equal(t, want[from:], got)
		}
		var err error
		sealed, err = s.Seal(t.Context(), []int{0}, 10)
		require.NoError(t, err)
	}
	require.Greater(t, steps, 2)
	require.Zero(t, testkit.Query[int](t, url, `SELECT count(*) FROM log_hot`))
	require.Less(t, testkit.Query[int](t, url, `SELECT count(*) FROM log_sealed`), 10)
	require.Equal(t, length, testkit.Query[int](t, url, `SELECT max(first_sequence) FROM log_sealed`), "the large event has its own segment")
}

func TestErasureWaitsForTheEndAndForReaders(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	id, lease := accept(t, s), renew(t, s, "a")[0]
	erasedAfterDelay := func(between func()) int {
		testkit.Exec(t, url, `UPDATE responses SET erase_at = erase_at - $1::interval`, store.EraseDelay)
		between()
		erased, err := s.Erase(t.Context(), 10)
		require.NoError(t, err)
		return erased
	}
	require.ErrorIs(t, s.SoftDelete(t.Context(), "another", id), store.ErrNotFound)
	require.NoError(t, s.SoftDelete(t.Context(), "t", id))
	require.Zero(t, erasedAfterDelay(func() {}), "it has not ended")

	last := write(id, lease, 1)
	last.End = &store.End{Response: &events.Response{Status: events.Cancelled}}
	require.NoError(t, s.Commit(t.Context(), []store.Write{last}))
	require.Zero(t, erasedAfterDelay(func() { require.NoError(t, s.PostponeErasure(t.Context(), []string{id})) }))
	require.Equal(t, 1, erasedAfterDelay(func() {}))
	require.Zero(t, testkit.Query[int](t, url, `SELECT count(*) FROM log`))
}

func TestACancelOrderedBeforeTheEndWins(t *testing.T) {
	t.Parallel()
	s, _ := testkit.Store(t)
	id, lease := accept(t, s), renew(t, s, "a")[0]
	ordered, err := s.OrderCancel(t.Context(), "t", id, events.CancelRequested)
	require.NoError(t, err)
	require.True(t, ordered)

	last := write(id, lease, 1)
	last.End = &store.End{Response: &events.Response{Status: events.Completed}}
	require.Equal(t, &store.Overtaken{IDs: []string{id}}, s.Commit(t.Context(), []store.Write{last}))
	last.End.Response.Status = events.Cancelled
	require.NoError(t, s.Commit(t.Context(), []store.Write{last}))
}
