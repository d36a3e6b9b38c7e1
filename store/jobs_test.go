package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
)

func TestAWaitingJobFallsDueAgainAndAgain(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	job := events.Job{ResponseID: accept(t, s), Attempt: 1, Model: "m"}
	due := func(partition int) []events.Job {
		jobs, err := s.DueJobs(t.Context(), []int{partition}, 10)
		require.NoError(t, err)
		return jobs
	}
	elapse := func(interval string) {
		testkit.Exec(t, url, `UPDATE live SET waiting_since = waiting_since - $1::interval, due_at = due_at - $1::interval`, interval)
	}

	elapse("1 hour")
	require.Empty(t, due(1))
	require.Equal(t, []events.Job{job}, due(0))
	require.Empty(t, due(0))

	require.NoError(t, s.MakeDue(t.Context(), []int{0}))
	require.Equal(t, []events.Job{job}, due(0))
	elapse("31 seconds")
	require.Equal(t, []events.Job{job}, due(0))
}
