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
	common := func(limit int) int {
		version, err := s.CommonFoldVersion(t.Context(), limit)
		require.NoError(t, err)
		return version
	}
	require.Equal(t, 5, common(5), "with no projector, it is the caller's own")
	for name, newest := range map[string]int{"a": 4, "b": 3} {
		_, err := s.RenewLeasesUpTo(t.Context(), name, time.Hour, newest)
		require.NoError(t, err)
	}
	require.Equal(t, 3, common(5))
	require.Equal(t, 2, common(2))
	require.NoError(t, s.ReleaseLeases(t.Context(), "b"))
	require.Equal(t, 4, common(5))

	testkit.Exec(t, url, `INSERT INTO projectors VALUES ('of the first release', now() + interval '1 hour')`)
	require.Equal(t, 1, common(5))
}
