package fold

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/foldversion"
)

// TestGoldenFiles checks each version against the exact bytes under testdata/vN.
// The files are scripts like the scenarios, with every event written out.
func TestGoldenFiles(t *testing.T) {
	for version := 1; version <= Newest; version++ {
		paths, err := filepath.Glob(filepath.Join(goldenDir(version), "*.txt"))
		require.NoError(t, err)
		require.NotEmpty(t, paths, "copy the last version's folder to %s, and run this test with -update", goldenDir(version))
		for _, path := range paths {
			t.Run(path, func(t *testing.T) {
				script, err := os.ReadFile(path)
				require.NoError(t, err)
				checkGolden(t, version, path, play(t, version, string(script), exactBytes), *update)
			})
		}
	}
}

func goldenDir(version int) string { return fmt.Sprintf("testdata/v%d", version) }

func exactBytes(_ *testing.T, f *Fold, event events.Event) string {
	if event.Type.Terminal() {
		return fmt.Sprintf("    %s\n    by rule %s\n", event.Data, f.Verdict().Rule)
	}
	return fmt.Sprintf("    %s\n", event.Data)
}

// checkGolden compares a file with what a version produces. It rewrites the
// file first if asked to, unless the version is released.
func checkGolden(t require.TestingT, version int, path, got string, rewrite bool) {
	advice := "run this test with -update, and review the difference"
	if version <= foldversion.LastReleased {
		advice = "it is released, and users' logs hold these bytes: put the change behind a switch of a new version (docs/contributing.md)"
	} else if rewrite {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(want), got, "fold version %d has changed; %s", version, advice)
}

// A failureRecorder stands in for a test that is expected to fail.
type failureRecorder struct{ failed bool }

func (r *failureRecorder) Errorf(string, ...any) { r.failed = true }
func (r *failureRecorder) FailNow()              {}

func TestUpdateRewritesOnlyAnUnreleasedVersion(t *testing.T) {
	for version, want := range map[int]string{foldversion.LastReleased: "old", foldversion.LastReleased + 1: "new"} {
		path := filepath.Join(t.TempDir(), "golden.txt")
		require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
		var recorder failureRecorder
		checkGolden(&recorder, version, path, "new", true)
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, want, string(content))
		require.Equal(t, want == "old", recorder.failed)
	}
}
