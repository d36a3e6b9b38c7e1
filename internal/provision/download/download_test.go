package download

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

var content = bytes.Repeat([]byte("0123456789"), 10_000)

func serveContent(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

// origin returns a request for content from handler, and a function that lists
// the Range header of every request so far.
func origin(t *testing.T, handler http.HandlerFunc) (Request, func() []string) {
	t.Helper()
	var mu sync.Mutex
	var ranges []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		ranges = append(ranges, r.Header.Get("Range"))
		mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	r := Request{
		URL:      server.URL,
		Checksum: SHA256(fmt.Sprintf("%X", sha256.Sum256(content))),
		Path:     filepath.Join(t.TempDir(), "file"),
	}
	return r, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return ranges
	}
}

func requireWhole(t *testing.T, path string) {
	t.Helper()
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, bytes.Equal(content, got), "wrong content")
	require.NoFileExists(t, path+".part")
}

func sendHalf(w http.ResponseWriter) {
	w.Header().Set("Content-Length", strconv.Itoa(len(content)))
	_, _ = w.Write(content[:len(content)/2])
	w.(http.Flusher).Flush()
}

func TestManyCallersDownloadOnce(t *testing.T) {
	r, ranges := origin(t, serveContent)
	var callers errgroup.Group
	for range 8 {
		callers.Go(func() error { return File(t.Context(), r) })
	}
	require.NoError(t, callers.Wait())
	requireWhole(t, r.Path)
	require.Len(t, ranges(), 1)
}

func TestContinuesWhatWasLeft(t *testing.T) {
	for name, c := range map[string]struct {
		left    []byte
		handler http.HandlerFunc
		want    []string
	}{
		"a beginning":     {content[:10], serveContent, []string{"bytes=10-"}},
		"all of it":       {content, serveContent, []string{"bytes=100000-"}},
		"another version": {[]byte("other"), serveContent, []string{"bytes=5-", ""}},
		"no ranges":       {content[:10], func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) }, []string{"bytes=10-"}},
	} {
		t.Run(name, func(t *testing.T) {
			r, ranges := origin(t, c.handler)
			require.NoError(t, os.WriteFile(r.Path+".part", c.left, 0o600))
			require.NoError(t, File(t.Context(), r))
			requireWhole(t, r.Path)
			require.Equal(t, c.want, ranges())
		})
	}
}

func TestContinuesAfterABrokenConnection(t *testing.T) {
	r, ranges := origin(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") == "" {
			sendHalf(w)
			return
		}
		serveContent(w, r)
	})
	var progress strings.Builder
	r.Progress = &progress
	require.NoError(t, File(t.Context(), r))
	requireWhole(t, r.Path)
	require.Equal(t, []string{"", "bytes=50000-"}, ranges())
	require.Contains(t, progress.String(), "Downloading file: 50% of 100 kB\n")
	require.Contains(t, progress.String(), "Downloading file: 100% of 100 kB\n")
	require.NotContains(t, progress.String(), "\r")
}

func TestCancellingKeepsThePart(t *testing.T) {
	r, _ := origin(t, func(w http.ResponseWriter, r *http.Request) {
		sendHalf(w)
		<-r.Context().Done()
	})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() { result <- File(ctx, r) }()
	require.Eventually(t, func() bool {
		info, err := os.Stat(r.Path + ".part")
		return err == nil && info.Size() > 0
	}, 10*time.Second, time.Millisecond)
	cancel()
	require.ErrorIs(t, <-result, context.Canceled)
	require.NoFileExists(t, r.Path)
	require.FileExists(t, r.Path+".part")
}

func TestWrongContentIsNotKept(t *testing.T) {
	r, _ := origin(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello\n") })
	require.ErrorContains(t, File(t.Context(), r), "checksum mismatch")
	require.NoFileExists(t, r.Path)
	require.NoFileExists(t, r.Path+".part")

	r.Checksum = SHA256("")
	require.ErrorContains(t, File(t.Context(), r), "not a checksum")
	r.Checksum = GitBlob("ce013625030ba8dba906f756967f9e9ca394464a")
	require.NoError(t, File(t.Context(), r))
}

func TestRetriesOnlyWhatMayPass(t *testing.T) {
	for code, tries := range map[int]int{http.StatusNotFound: 1, http.StatusServiceUnavailable: maxFailures} {
		r, ranges := origin(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) })
		var status *StatusError
		require.ErrorAs(t, File(t.Context(), r), &status)
		require.Equal(t, code, status.Code)
		require.Len(t, ranges(), tries)
	}
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	dir, failure := t.TempDir(), errors.New("failure")
	require.ErrorIs(t, WriteFile(filepath.Join(dir, "file"), func(io.Writer) error { return failure }), failure)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestMkdirAllOpensOnlyItsOwnFolders(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	top := t.TempDir()
	require.NoError(t, MkdirAll(filepath.Join(top, "a", "b")))
	for dir, want := range map[string]os.FileMode{"": 0o700, "a": 0o755, "a/b": 0o755} {
		info, err := os.Stat(filepath.Join(top, dir))
		require.NoError(t, err)
		require.Equal(t, want, info.Mode().Perm(), dir)
	}
}
