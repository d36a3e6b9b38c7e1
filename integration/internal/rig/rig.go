// Package rig runs the built respool binary for tests, on real Postgres and NATS.
package rig

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
)

// current is the binary that Main has built from the working tree.
var current Binary

// Current returns the binary that was built from the working tree.
func Current() Binary { return current }

// Main builds the binary, runs a package's tests and cleans up. It is for TestMain.
func Main(m *testing.M) { mainWith(m, Build) }

// MainWithoutRace is Main for tests that measure the binary's memory, which the race detector would multiply.
func MainWithoutRace(m *testing.M) { mainWith(m, buildAsReleased) }

func mainWith(m *testing.M, build func(sourceDir, output string) (Binary, error)) {
	dir, err := os.MkdirTemp("", "respool-binary-")
	if err == nil {
		current, err = build(".", filepath.Join(dir, "respool"))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	testkit.Prefer(inContainer(postgresContainer, testkit.LocalPostgres), inContainer(natsContainer, testkit.LocalNATS))
	code := testkit.Run(m)
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

var sourceListed sync.Once

// dependOnSource stops `go test` from reusing a cached pass after the binary's source has changed. The tests do not import
// most of that source, so Go does not know that they depend on it. But Go does note each folder that a running test lists,
// with the sizes and times of its files. Main cannot do this, because Go takes no notes before the tests start.
func dependOnSource(t testing.TB) {
	sourceListed.Do(func() {
		err := fs.WalkDir(os.DirFS(Root(t)), ".", func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() && (entry.Name() == ".git" || entry.Name() == "node_modules") {
				return fs.SkipDir
			}
			return err
		})
		require.NoError(t, err)
	})
}

// Root returns the folder of the project's go.mod.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		dir = filepath.Dir(dir)
	}
	t.Fatal("the test is not running inside the project")
	return ""
}

// Fixture returns the path of a file under the project's testdata.
func Fixture(t testing.TB, name string) string {
	t.Helper()
	return filepath.Join(Root(t), "testdata", name)
}
