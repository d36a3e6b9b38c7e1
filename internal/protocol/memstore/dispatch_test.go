package memstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/schedule"
	"respool/store"
)

func TestTheDispatcherIsTheOldestProjectorThatHasOne(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		chosen := func() string {
			settings, err := s.DispatchSettings(t.Context())
			require.NoError(t, err)
			return settings.Dispatcher
		}
		s.renew("of the first release", 1)
		require.Empty(t, chosen())

		s.renew("z", 2)
		s.elapse(time.Minute)
		s.renew("a", 2)
		s.renew("z", 2)
		require.Equal(t, "z", chosen())

		require.NoError(t, s.ReleaseLeases(t.Context(), "z"))
		require.Equal(t, "a", chosen())
		s.elapse(2 * lease)
		require.Empty(t, chosen())
	})
}

func TestWaitingResponsesAreListedInPages(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		retried, first, running, second := s.accept(1, 1, 0), s.accept(2, 1, 0), s.accept(3, 1, 0), s.accept(4, 1, 0)
		s.elapse(time.Minute)
		s.mustCommit(running.write(1, start(1)), retried.write(1, start(1), lost))
		keys := func(rows []store.Waiting, err error) (keys []schedule.Key) {
			require.NoError(t, err)
			for _, row := range rows {
				keys = append(keys, schedule.Key{ResponseID: row.ResponseID, Attempt: row.Attempt})
			}
			return keys
		}
		want := []schedule.Key{{ResponseID: first.id, Attempt: 1}, {ResponseID: second.id, Attempt: 1}, {ResponseID: retried.id, Attempt: 2}}

		page, err := s.WaitingAfter(t.Context(), store.Waiting{}, 1)
		require.Equal(t, want[:1], keys(page, err))
		require.Equal(t, want[1:], keys(s.WaitingAfter(t.Context(), page[0], 10)))
		require.Equal(t, []schedule.Key{want[2], want[1]}, keys(s.NewestWaiting(t.Context(), 2)))
	})
}

func TestTickets(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		retried, outdated, running := s.accept(1, 1, 0), s.accept(2, 1, 0), s.accept(3, 1, 0)
		ended, cancelled := s.accept(4, 1, 0), s.accept(5, 1, 0)
		s.mustCommit(
			retried.write(1, start(1), lost), outdated.write(1, start(1), lost, start(2), lost),
			running.write(1, start(1)), ended.write(1, start(1), text, done))
		_, err := s.OrderCancel(t.Context(), "t", cancelled.id, "why")
		require.NoError(t, err)

		ticket := func(d *draft, attempt int) schedule.Ticket {
			job := events.Job{ResponseID: d.id, Attempt: attempt, Partition: d.partition, Model: "m", Background: true}
			return schedule.Ticket{Job: job, Tenant: "t", AcceptedAt: createdAt.UTC(), Demand: demand}
		}
		// A draft's writes all describe attempt 2.
		want := []schedule.Ticket{ticket(retried, 2), ticket(outdated, 3), ticket(running, 1)}
		want[0].Retry = schedule.Retry{Attempt: 2, Failures: 1}
		want[2].Running = true
		require.Equal(t, want, s.tickets(cancelled.id, ended.id, running.id, outdated.id, retried.id, responseID(99)))
	})
}
