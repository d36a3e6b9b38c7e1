package replay

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"respool/events"
	"respool/internal/testkit"
	"respool/store"
)

func TestALogReplaysFromEveryCursorWhenLiveFinishedAndSealed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, count := range []int{1, 4, 2} {
		f.commit(count, 8)
	}
	fromEveryCursor := func(ended bool) {
		t.Helper()
		for from := range len(f.log) + 1 {
			r, head, err := f.hub.Open(f.ctx, tenant, f.id, from)
			require.NoError(t, err)
			require.Equal(t, len(f.log), head.Events)
			require.Equal(t, ended, head.Ended)
			f.expect(r, f.log[from:])
			if ended {
				f.expectEnd(r)
			} else {
				f.expectNothingYet(r)
			}
			r.Close()
		}
	}
	fromEveryCursor(false)

	f.commitEnd()
	fromEveryCursor(true)

	_, err := f.store.Seal(f.ctx, []int{f.lease.Partition}, 1)
	require.NoError(t, err)
	require.Zero(t, testkit.Query[int](t, f.databaseURL, `SELECT count(*) FROM log_hot`))
	fromEveryCursor(true)
}

func TestALogThatIsSealedBetweenTwoPagesReadsTheSame(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for range 5 {
		f.commit(1000, 8)
	}
	f.commitEnd()
	r := f.open(0)
	page, err := r.Next(f.ctx, nil)
	require.NoError(t, err)
	require.Less(t, len(page), len(f.log), "the log must be longer than a page")

	_, err = f.store.Seal(f.ctx, []int{f.lease.Partition}, 1)
	require.NoError(t, err)
	f.expect(r, f.log[len(page):])
	f.expectEnd(r)
}

func TestALiveReaderNeedsNoDatabase(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	r := f.hub.Begin(f.id, f.log[0], true)
	defer r.Close()
	commits := [][]events.Event{f.commit(1, 8), f.commit(3, 8), f.commitEnd()}
	f.store.Close()

	f.expect(r, f.log[:1])
	for _, list := range commits {
		f.expectNothingYet(r)
		f.publish(list)
		f.expect(r, list)
	}
	f.expectEnd(r)
}

func TestAGapIsFilledFromPostgres(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	r := f.open(0)
	f.publish(f.commit(2, 8))
	f.commit(3, 8) // its publication is lost
	f.publish(f.commit(2, 8))
	f.expect(r, f.log)

	f.publish(f.commitEnd())
	f.expect(r, f.log[len(f.log)-1:])
	f.expectEnd(r)
}

func TestAnEventTooLargeForNATSIsReadFromPostgres(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	r := f.open(1)
	f.publish(f.commit(1, 600_000))
	require.Empty(t, sequences(f.ring()))
	f.expect(r, f.log[1:])
}

func TestThePollFindsALostLastPublication(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	r := f.open(1)
	f.commit(2, 8)
	f.commitEnd()
	f.expectNothingYet(r)

	f.run()
	f.expect(r, f.log[1:])
	f.expectEnd(r)
}

func TestRepeatedAndLatePublicationsRepeatNoEvent(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	r := f.open(1)
	first := f.commit(3, 8)
	f.publish(first)
	f.expect(r, first)

	f.commit(3, 8)
	end := f.commitEnd()
	f.store.Close()       // so that a read from Postgres cannot make up for a wrong ring
	f.publish(first)      // the same again
	f.publish(f.log[2:6]) // two that are known, and two that are not
	f.publish(f.log[5:])
	f.publish(first) // after its successors
	f.publish(end)
	f.expect(r, f.log[4:])
	f.expectEnd(r)
}

func TestASlowReaderThatFallsOffTheRingGetsEveryEventOnce(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ commits, count, size int }{
		"many small events":  {commits: 8, count: 1000, size: 100},
		"a few large events": {commits: 5, count: 1, size: 300_000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			slow, fast := f.open(1), f.open(1)
			for range c.commits {
				list := f.commit(c.count, c.size)
				f.publish(list)
				f.expect(fast, list)
			}
			ring, bytes := f.ring(), 0
			for _, event := range ring {
				bytes += len(event.Data)
			}
			require.LessOrEqual(t, bytes, ringBytes)
			require.Greater(t, bytes, ringBytes/2, "the ring must keep what it can for the slow reader")
			require.Greater(t, ring[0].Sequence, 1, "the ring must have overflowed")
			f.expect(slow, f.log[1:])

			// Having caught up, it follows from the ring again.
			end := f.commitEnd()
			f.store.Close()
			f.publish(end)
			f.expect(slow, end)
			f.expectEnd(slow)
		})
	}
}

func TestTheRingKeepsOnlyWhatSomeReaderNeeds(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	slow, fast := f.open(1), f.open(1)
	f.publish(f.commit(2, 8))
	f.expect(fast, f.log[1:])
	f.publish(f.commit(1, 8))
	require.Equal(t, []int{1, 2, 3}, sequences(f.ring()))

	f.expect(slow, f.log[1:])
	f.publish(f.commit(1, 8))
	require.Equal(t, []int{3, 4}, sequences(f.ring()))
}

func TestReadersThatJoinDuringAStreamEachGetTheWholeLog(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var readers errgroup.Group
	got := make([][]events.Event, 20)
	for i := range got {
		r := f.open(0)
		readers.Go(func() (err error) {
			got[i], err = readAll(f.ctx, r)
			return err
		})
		list := f.commit(3, 8)
		if i%4 != 0 { // every fourth publication is lost
			f.publish(list)
		}
	}
	f.publish(f.commitEnd())
	require.NoError(t, readers.Wait())
	for i := range got {
		assert.Equal(t, f.log, got[i], "reader %d", i)
	}
}

func TestACursorBeyondTheLogWaitsForItsEnd(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	r := f.open(math.MaxInt32)
	f.publish(f.commit(2, 8))
	f.expectNothingYet(r)
	f.publish(f.commitEnd())
	f.expectEnd(r)
}

func TestAWaitingReaderStopsWithItsContext(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ctx, cancel := context.WithCancel(f.ctx)
	cancel()
	_, err := f.open(1).Next(ctx, nil)
	require.ErrorIs(t, err, context.Canceled)
}

func TestAReaderOutlastsAFailingDatabase(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit(3, 8)
	r := f.open(0)
	testkit.Exec(t, f.databaseURL, `ALTER VIEW log RENAME TO away`)
	f.expectNothingYet(r)
	testkit.Exec(t, f.databaseURL, `ALTER VIEW away RENAME TO log`)
	f.expect(r, f.log)
}

func TestADeletedResponseIsReadToItsEndOnlyByReadersThatHadItOpen(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit(3, 8)
	f.commitEnd()
	r := f.open(0)
	require.NoError(t, f.store.Hide(f.ctx, tenant, f.id))
	_, _, err := f.hub.Open(f.ctx, tenant, f.id, 0)
	require.ErrorIs(t, err, store.ErrNotFound)

	testkit.Exec(t, f.databaseURL, `UPDATE responses SET erase_at = '2000-01-01'`)
	f.pollSilent()
	postponed := testkit.Query[bool](t, f.databaseURL, `SELECT erase_at > hidden_at FROM responses`)
	require.True(t, postponed, "the poll must postpone the erasure")
	f.expect(r, f.log)
	f.expectEnd(r)
}

func TestAnErasedLogIsAnErrorAndNotAnEnd(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.commit(3, 8)
	behind, caughtUp := f.open(0), f.open(len(f.log))
	f.commitEnd()
	require.NoError(t, f.store.Hide(f.ctx, tenant, f.id))
	testkit.Exec(t, f.databaseURL, `UPDATE responses SET erase_at = '2000-01-01'`)
	erased, err := f.store.Erase(f.ctx, 1)
	require.NoError(t, err)
	require.Equal(t, 1, erased)

	_, err = behind.Next(f.ctx, nil)
	require.ErrorIs(t, err, ErrGone)
	f.pollSilent()
	_, err = caughtUp.Next(f.ctx, nil)
	require.ErrorIs(t, err, ErrGone)
}
