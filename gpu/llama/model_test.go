package llama

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/gpu/llama/internal/hub"
)

// localHub serves a file for any repository, into an empty cache.
type localHub struct {
	requests atomic.Int32
	// qwenStatus, unless zero, is the answer for the default model.
	qwenStatus atomic.Int32
}

func newLocalHub(t *testing.T, qwenStatus int32) *localHub {
	t.Helper()
	h := &localHub{}
	h.qwenStatus.Store(qwenStatus)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.requests.Add(1)
		switch status := int(h.qwenStatus.Load()); {
		case status != 0 && strings.Contains(r.URL.Path, "/Qwen/"):
			w.WriteHeader(status)
		case strings.HasPrefix(r.URL.Path, "/api/"):
			fmt.Fprintf(w, `[{"type":"file","path":"m-Q8_0.gguf","lfs":{"oid":"%x"}}]`, sha256.Sum256([]byte("weights")))
		default:
			fmt.Fprint(w, "weights")
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("HF_ENDPOINT", server.URL)
	t.Setenv("HF_TOKEN", "")
	t.Setenv("RESPOOL_CACHE_DIR", t.TempDir())
	return h
}

func requireDefault(t *testing.T, want string) (progress string) {
	t.Helper()
	var said strings.Builder
	m, err := findModel(t.Context(), "", &said)
	require.NoError(t, err)
	require.Equal(t, want, m.name)
	require.FileExists(t, m.path)
	return said.String()
}

func TestDefaultModel(t *testing.T) {
	h := newLocalHub(t, 0)
	require.NotContains(t, requireDefault(t, DefaultModel), FallbackModel)
	h.requests.Store(0)
	require.Empty(t, requireDefault(t, DefaultModel))
	require.Zero(t, h.requests.Load())
}

func TestFallback(t *testing.T) {
	h := newLocalHub(t, http.StatusForbidden)
	require.Contains(t, requireDefault(t, FallbackModel), "Using the smaller "+FallbackModel)
	h.requests.Store(0)
	require.Contains(t, requireDefault(t, FallbackModel), "Using the smaller "+FallbackModel)
	require.Zero(t, h.requests.Load())

	_, err := findModel(t.Context(), DefaultModel, nil)
	require.ErrorIs(t, err, hub.ErrRefused, "a named model never falls back")

	h.qwenStatus.Store(0)
	_, err = findModel(t.Context(), DefaultModel, nil)
	require.NoError(t, err)
	requireDefault(t, DefaultModel)
}

func TestAnOutageIsNotRemembered(t *testing.T) {
	h := newLocalHub(t, http.StatusBadGateway)
	_, err := findModel(t.Context(), "", nil)
	require.ErrorContains(t, err, "502")

	_, err = findModel(t.Context(), FallbackModel, nil)
	require.NoError(t, err)
	require.Contains(t, requireDefault(t, FallbackModel), "502")
	h.qwenStatus.Store(0)
	requireDefault(t, DefaultModel)
}

func TestMistypedPath(t *testing.T) {
	h := newLocalHub(t, http.StatusNotFound)
	t.Chdir(t.TempDir())
	require.NoError(t, os.Mkdir("models", 0o700))
	for _, path := range []string{"m.gguf", "typo/m.gguf", "./a/b", "/absent/m.gguf", "models/typo", "models/sub/m.gguf"} {
		_, err := findModel(t.Context(), path, nil)
		require.ErrorContains(t, err, path+": no such file")
	}
	require.Zero(t, h.requests.Load())

	_, err := findModel(t.Context(), "Qwen/sub/m.gguf", nil)
	require.ErrorContains(t, err, "no such file")
	require.ErrorIs(t, err, hub.ErrRefused)
}

func TestFolderThatCannotBeConverted(t *testing.T) {
	t.Setenv("RESPOOL_CACHE_DIR", t.TempDir())
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "config.json"), []byte(`{"architectures":["Other"]}`), 0o600))
	_, err := findModel(t.Context(), folder, nil)
	require.ErrorContains(t, err, "use a GGUF")
}

func TestCUDAOnlyWhereThereIsAGPU(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	without := findAccelerator(t.Context())
	require.NotEqual(t, cuda, without)
	report := func(script string) accelerator {
		require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("PATH"), "nvidia-smi"), []byte("#!/bin/sh\n"+script), 0o700))
		return findAccelerator(t.Context())
	}
	require.Equal(t, without, report("echo No devices were found"))
	require.Equal(t, without, report("echo GPU 0: lost; exit 9"))
	if without == cpu {
		require.Equal(t, cuda, report("echo GPU 0: NVIDIA L4"))
	}
}
