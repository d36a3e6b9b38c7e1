package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
)

// The sharing of partitions is tested with the model's contract, in internal/protocol/memstore.

func TestTheCommonFoldVersionIsTheOldestProjectors(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	common := func() int {
		version, err := s.CommonFoldVersion(t.Context())
		require.NoError(t, err)
		return version
	}
	start := func(name string, newestFold int) {
		_, err := s.RenewLeasesUpTo(t.Context(), name, time.Hour, newestFold)
		require.NoError(t, err)
	}
	require.Zero(t, common())
	start("a", 4)
	start("b", 3)
	require.Equal(t, 3, common())
	require.NoError(t, s.ReleaseLeases(t.Context(), "b"))
	require.Equal(t, 3, common(), "it may be restarted")
	start("a", 4)
	require.Equal(t, 4, common())

	testkit.Exec(t, url, `INSERT INTO projectors VALUES ('of the first release', now() + interval '1 hour')`)
	require.Equal(t, 1, common())
}

func TestAProjectorKeepsItsStartOnlyWhileItStaysUp(t *testing.T) {
	t.Parallel()
	s, url := testkit.Store(t)
	renew := func() time.Time {
		_, err := s.RenewLeasesUpTo(t.Context(), "a", time.Hour, 2)
		require.NoError(t, err)
		return testkit.Query[time.Time](t, url, `SELECT started_at FROM projectors`)
	}
	first := renew()
	require.NoError(t, s.KeepAlive(t.Context(), "a", time.Hour))
	require.Equal(t, first, renew())

	require.NoError(t, s.ReleaseLeases(t.Context(), "a"))
	afterResigning := renew()
	require.True(t, afterResigning.After(first))

	testkit.Exec(t, url, `UPDATE projectors SET expires_at = now() - interval '1 second'`)
	require.True(t, renew().After(afterResigning))
}
