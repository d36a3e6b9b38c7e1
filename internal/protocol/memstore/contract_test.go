package memstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/projector/fold"
	"respool/store"
)

// The tests in this file are the contract. Each runs on the model and on Postgres.

func TestPartitionsAreSharedEvenlyAndChangeEpochWithTheirOwner(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		first := s.renew("a", 1)
		require.Len(t, first, 16)
		require.Equal(t, first, s.renew("a", 1), "a renewal keeps the epochs")
		require.Empty(t, s.renew("b", 1), "nothing is taken from an owner whose lease runs")
		require.Empty(t, s.renew("c", 1))

		require.Equal(t, first[:6], s.renew("a", 1), "the first name keeps the remainder")
		second := s.renew("b", 1)
		require.Len(t, second, 5)
		require.Equal(t, store.Lease{Partition: 6, Epoch: 3}, second[0])
		require.Len(t, s.renew("c", 1), 5)

		require.NoError(t, s.ReleaseLeases(t.Context(), "c"))
		require.Len(t, s.renew("b", 1), 8, "released partitions are free at once")

		s.elapse(lease + time.Minute)
		taken := s.renew("b", 1)
		require.Len(t, taken, 16, "the partitions of a silent owner are free after its lease")
		require.Equal(t, store.Lease{Partition: 0, Epoch: 2}, taken[0])
		require.Equal(t, second[0], taken[6], "a late renewal keeps what nobody took")
	})
}

func TestAProjectorThatIsKeptAliveKeepsItsPartitions(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		require.True(t, s.hasFreePartition())
		require.Len(t, s.renew("busy", 1), 16)
		for range 3 {
			s.elapse(lease * 3 / 4)
			require.NoError(t, s.KeepAlive(t.Context(), "busy", lease))
			require.False(t, s.hasFreePartition())
			require.Empty(t, s.renew("standby", 1))
		}
		s.elapse(lease + time.Minute)
		require.NoError(t, s.KeepAlive(t.Context(), "busy", lease))
		require.True(t, s.hasFreePartition(), "one that has expired is not brought back")
		require.Len(t, s.renew("standby", 1), 16)
	})
}

func TestABoundedLoadTakesTheShortestLogsFirst(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		long, short, middle, ended := s.accept(0, 1, 0), s.accept(1, 1, 0), s.accept(2, 1, 0), s.accept(3, 1, 0)
		s.mustCommit(long.write(1, start(1), text), middle.write(1, start(1)), ended.write(1, start(1), text, done))
		s.mustCommit(long.write(1, text))
		ids := []string{long.id, short.id, middle.id, ended.id}

		loaded, leftOut, err := s.LoadLiveUpTo(t.Context(), ids, 1000, 1, 1<<20)
		require.NoError(t, err)
		require.Len(t, loaded, 1, "one is taken even if it is over the bound")
		require.Equal(t, short.id, loaded[0].ID)
		require.Equal(t, []string{middle.id, long.id}, leftOut)

		loaded, _, err = s.LoadLiveUpTo(t.Context(), ids, 1000, 1<<20, 10)
		require.NoError(t, err)
		require.NotEmpty(t, loaded)
		for _, live := range loaded {
			require.True(t, live.TooLarge)
			require.Greater(t, live.Bytes, 10)
			require.Empty(t, live.Events)
		}

		loaded, leftOut, err = s.LoadLiveUpTo(t.Context(), ids, 1000, 1<<20, 1<<20)
		require.NoError(t, err)
		require.Len(t, loaded, 3)
		require.Empty(t, leftOut)
	})
}

func TestAnOldProjectorHasNoShareWhileANewerResponseIsUnfinished(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		newer := s.accept(1, 2, 0)
		require.Len(t, s.renew("old", 1), 16, "with nobody to take its place, it serves the responses that it can")
		s.accept(2, 3, 0) // a version that no projector has is no reason to give anything up

		require.Empty(t, s.renew("new", 2))
		require.Empty(t, s.renew("old", 1))
		leases := s.renew("new", 2)
		require.Len(t, leases, 16)

		s.mustCommit(newer.write(leases[1].Epoch, cancel))
		require.Len(t, s.renew("new", 2), 8)
		require.Len(t, s.renew("old", 1), 8)
	})
}

func TestACommitUnderAnOldEpochWritesNothing(t *testing.T) {
	for name, raise := range map[string]func(*subject) error{
		"advanced": func(s *subject) error {
			_, err := s.AdvanceEpochs(s.t.Context(), "a")
			return err
		},
		"released": func(s *subject) error { return s.ReleaseLeases(s.t.Context(), "a") },
		"taken over": func(s *subject) error {
			s.elapse(lease + time.Minute)
			_, err := s.RenewLeasesUpTo(s.t.Context(), "b", lease, 1)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, s *subject) {
				s.renew("a", 1)
				stale, fresh := s.accept(1, 1, 0), s.accept(2, 1, 0)
				before := s.stored(fresh.id)
				require.NoError(t, raise(s))

				underNewEpoch := fresh.write(2, start(1), text)
				require.ErrorIs(t, s.commit(underNewEpoch, stale.write(1, start(1))), store.ErrFenced)
				require.Equal(t, before, s.stored(fresh.id))
				s.mustCommit(underNewEpoch)
			})
		})
	}
}

func TestAnEndingLosesToACancelThatWasOrderedFirst(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		finishing, cancelling := s.accept(1, 1, 0), s.accept(2, 1, 0)
		order := func(tenant, id, reason string) bool {
			ordered, err := s.OrderCancel(t.Context(), tenant, id, reason)
			require.NoError(t, err)
			return ordered
		}
		require.False(t, order("another tenant", finishing.id, "no"))
		require.True(t, order("t", finishing.id, "first"))
		require.True(t, order("t", finishing.id, "second"))
		require.True(t, order("t", cancelling.id, "why"))
		require.Equal(t, "first", s.load(finishing.id, 0).Cancel)

		s.mustCommit(finishing.write(1, start(1), text))
		asOrdered := cancelling.write(1, cancel)
		require.Equal(t, &store.Overtaken{IDs: []string{finishing.id}}, s.commit(finishing.write(1, done), asOrdered))
		require.True(t, s.stored(cancelling.id).Live)
		s.mustCommit(asOrdered)
		require.False(t, order("t", cancelling.id, "too late"))
	})
}

func TestASecondWriteFromTheSamePlaceIsRefusedUntilTheLogIsSealed(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		d := s.accept(1, 1, 0)
		d.short = nil
		first := d.write(1, start(1), text)
		s.mustCommit(first)
		require.True(t, store.IsBadData(s.commit(first)))
		s.mustCommit(d.write(1, done))
		require.True(t, store.IsBadData(s.commit(first)))

		for _, want := range []int{1, 0} {
			sealed, err := s.Seal(t.Context(), allPartitions, 10)
			require.NoError(t, err)
			require.Equal(t, want, sealed)
		}
		// This is why the fence is needed: only the epoch stands between a late commit and a sealed log.
		whole := s.stored(d.id)
		s.mustCommit(first)
		require.Len(t, s.stored(d.id).Events, len(whole.Events)+first.EventCount)
	})
}

func TestAShortLogIsSealedByItsLastCommitUnlessTheWriterMissedOne(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		d := s.accept(1, 1, 0)
		first, last := d.write(1, start(1), text), d.write(1, done)
		require.True(t, store.IsBadData(s.commit(last)))
		s.mustCommit(first)
		s.mustCommit(last)
		require.True(t, store.IsBadData(s.commit(last)))

		sealed, err := s.Seal(t.Context(), allPartitions, 10)
		require.NoError(t, err)
		require.Zero(t, sealed)
		got := s.stored(d.id)
		require.Equal(t, events.Completed, got.Status)
		require.Equal(t, "finished", got.Rule)
		require.Len(t, got.Events, d.nextSequence)
		require.Contains(t, string(got.Events[d.nextSequence-1].Data), got.Response)
		require.Len(t, got.Items, 1)
		require.Contains(t, got.Items[0], "0 message completed")
		require.Nil(t, s.load(d.id, 0))
	})
}

func TestLoadReturnsTheLogAndASmallPrompt(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		d := s.accept(1, 1, 0)
		s.mustCommit(d.write(1, start(1)))
		s.mustCommit(d.write(1, text, text))

		live := s.load(d.id, 1000)
		require.Equal(t, []events.Delta{{Kind: events.KindClock, Time: createdAt.Unix()}, start(1), text, text}, live.Deltas)
		require.Len(t, live.Events, d.nextSequence)
		require.Equal(t, []int{4, d.nextSequence, 1, 1}, []int{live.NextDelta, live.NextSequence, live.FoldVersion, live.Partition})
		require.True(t, live.Running)
		require.NoError(t, live.Damage)
		require.NotNil(t, s.load(d.id, len(live.Prompt)).Prompt)
		require.Nil(t, s.load(d.id, len(live.Prompt)-1).Prompt)
		require.Nil(t, s.load(responseID(99), 0))

		tooNew := s.load(s.accept(2, fold.Newest+1, 0).id, 0)
		require.Equal(t, fold.Newest+1, tooNew.FoldVersion)
		require.Empty(t, tooNew.Events)
	})
}

func TestAPromptIsFollowedByTheTextToResumeFrom(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		d := s.accept(1, 1, 0)
		s.mustCommit(d.write(1, start(1), text, lost))
		var whole []byte
		for more := true; more; {
			piece, err := s.PromptPiece(t.Context(), events.PromptRequest{ResponseID: d.id, Offset: len(whole), Limit: 50})
			require.NoError(t, err)
			whole, more = append(whole, piece...), len(piece) == 50
		}
		prompt, err := events.DecodePrompt(whole)
		require.NoError(t, err)
		require.Equal(t, "a", prompt.Resume.Text)

		s.mustCommit(d.write(1, cancel))
		_, err = s.PromptPiece(t.Context(), events.PromptRequest{ResponseID: d.id, Limit: 50})
		require.ErrorIs(t, err, store.ErrNotFound)
	})
}

func TestConcernsAreTheResponsesThatATimeoutOrACancelCanApplyTo(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		running, read, handedBack, interrupted := s.accept(1, 1, 0), s.accept(2, 1, time.Second), s.accept(3, 1, 0), s.accept(4, 1, 0)
		s.mustCommit(running.write(1, start(1)))
		require.Equal(t, []store.Concern{
			{ID: running.id, Partition: 1, Running: true},
			{ID: read.id, Partition: 2, GraceMS: 1000},
		}, s.concerns(allPartitions, time.Hour))

		s.elapse(2 * time.Hour)
		s.mustCommit(handedBack.write(1, start(1), released), interrupted.write(1, start(1), lost))
		require.Equal(t, []store.Concern{{ID: handedBack.id, Partition: 3, Overdue: true}}, s.concerns([]int{3, 4}, time.Hour),
			"an attempt that was handed back untried does not restart the wait")
	})
}

func TestOnlyAWriteThatWasCommittedIsFoundToHaveLanded(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		committed, lost := s.accept(1, 1, 0).write(1, start(1)), s.accept(2, 1, 0).write(1, start(1))
		s.mustCommit(committed)
		landed, err := s.LandedWrites(t.Context(), []store.Write{committed, lost})
		require.NoError(t, err)
		require.Equal(t, []string{committed.ID}, landed)
	})
}

func TestARowIsNotTakenForAWriteOnceItsLeaseHasPassed(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		write := s.accept(1, 1, 0).write(1, start(1))
		s.elapse(2 * lease)
		s.renew("b", 1)
		byB := write
		byB.Lease.Epoch = 2
		s.mustCommit(byB)

		landed, err := s.LandedWrites(t.Context(), []store.Write{write})
		require.NoError(t, err)
		require.Empty(t, landed)
		landed, err = s.LandedWrites(t.Context(), []store.Write{byB})
		require.NoError(t, err)
		require.Equal(t, []string{write.ID}, landed)
	})
}
