package store_test

import (
	"context"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/internal/budget"
	"respool/internal/testkit"
	"respool/store"
)

func TestTheQueriesOfRequestsLeaveConnectionsForOtherWork(t *testing.T) {
	url := testkit.Database(t)
	s, err := store.Open(t.Context(), url)
	require.NoError(t, err)
	defer s.Close()
	require.NoError(t, s.Migrate(t.Context()))
	blocker, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	_, err = blocker.Exec(t.Context(), `BEGIN; LOCK conversations`)
	require.NoError(t, err)

	var requests sync.WaitGroup
	defer requests.Wait()
	defer blocker.Close(context.Background())
	for range 30 {
		requests.Go(func() {
			_, err := s.Conversation(budget.WithClaim(t.Context(), new(budget.Claim)), "t", "conv")
			assert.ErrorIs(t, err, store.ErrNoConversation)
		})
	}
	blocked := func() int {
		return testkit.Query[int](t, url, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)
	}
	testkit.Until(t, "the requests have their connections", func() bool { return blocked() >= 8 })
	require.NoError(t, s.CheckWrites(t.Context()))
	assert.Equal(t, 8, blocked())
}
