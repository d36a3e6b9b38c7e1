package localpg

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/provision/child"
)

func TestDownloadedBinaries(t *testing.T) {
	t.Setenv(binVariable, "download")
	if os.Geteuid() == 0 {
		closed := t.TempDir()
		require.NoError(t, os.Chmod(closed, 0o700))
		t.Setenv("RESPOOL_CACHE_DIR", filepath.Join(closed, "cache"))
	}
	require.NoError(t, Install(t.Context(), t.Output()))

	// The second time needs no installer.
	t.Setenv("PATH", "")
	var progress child.Tail
	dir := t.TempDir()
	s, err := Start(t.Context(), Config{Dir: dir, Progress: &progress})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	require.Contains(t, progress.String(), "no output")
	require.Regexp(t, `^18\.`, query(t, s.URL(), "show server_version"))
	require.Equal(t, "13:00:00", query(t, s.URL(), "select ('2026-01-01 12:00Z' at time zone 'Europe/Paris')::time::text"))
	remember(t, s.URL())
	require.NoError(t, s.Stop())

	// The cluster keeps its version, whatever else is installed.
	t.Setenv(binVariable, "")
	s = start(t, dir)
	requireRemembered(t, s.URL())
	require.NoError(t, s.Stop())

	t.Setenv(binVariable, s.bin.dir)
	require.NoError(t, os.WriteFile(clusterFile(dir, "PG_VERSION"), []byte("14\n"), 0o600))
	_, err = Start(t.Context(), Config{Dir: dir})
	require.ErrorContains(t, err, "found PostgreSQL 18, but the cluster was made by PostgreSQL 14")
}

func TestNamedBinariesAreNotPassedOver(t *testing.T) {
	t.Setenv(binVariable, t.TempDir())
	err := Install(t.Context(), nil)
	require.ErrorIs(t, err, os.ErrNotExist)
	require.ErrorContains(t, err, binVariable)
}

func TestOpenToAll(t *testing.T) {
	t.Parallel()
	top, err := os.MkdirTemp("/tmp", "localpg")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(top)) })
	require.NoError(t, os.Chmod(top, 0o755))
	inner := filepath.Join(top, "closed", "inner")
	require.NoError(t, os.MkdirAll(inner, 0o700))
	require.NoError(t, os.Chmod(inner, 0o755))
	require.NoError(t, os.Symlink(inner, filepath.Join(top, "link")))

	require.True(t, openToAll(filepath.Join(top, "not", "yet")))
	require.False(t, openToAll(inner))
	require.False(t, openToAll(filepath.Join(top, "link", "not-yet")))
}
