package hub

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/gpu/llama/internal/gguf"
)

// mirror serves owner/repo to the holder of a token, listing one file a page. A
// file with no content is listed but cannot be downloaded.
func mirror(t *testing.T, files map[string]string) *httptest.Server {
	t.Helper()
	paths := slices.Sorted(maps.Keys(files))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content := files[strings.TrimPrefix(r.URL.Path, "/owner/repo/resolve/main/")]
		switch {
		case r.Header.Get("Authorization") != "Bearer token":
			w.WriteHeader(http.StatusUnauthorized)
		case r.URL.Path == "/api/models/owner/repo/tree/main":
			page, _ := strconv.Atoi(r.URL.Query().Get("cursor"))
			if page+1 < len(paths) {
				w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?cursor=%d>; rel="next"`, r.Host, r.URL.Path, page+1))
			}
			f := file{Type: "file", Path: paths[page]}
			f.LFS.OID = fmt.Sprintf("%x", sha256.Sum256([]byte(files[f.Path])))
			_ = json.NewEncoder(w).Encode([]file{f})
		case content != "":
			fmt.Fprint(w, content)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("HF_ENDPOINT", server.URL+"/")
	t.Setenv("HF_TOKEN", "token")
	return server
}

func TestFetch(t *testing.T) {
	server := mirror(t, map[string]string{
		"Q4_K_M/a b#-00001-of-00002.gguf": "one", "Q4_K_M/a b#-00002-of-00002.gguf": "two",
		"mmproj-F16.gguf": "eyes", "m-Q8_0.gguf": "",
	})
	name := Name{Repo: "owner/repo"}
	dir := filepath.Join(t.TempDir(), "models")
	m, err := New(dir, nil).Fetch(t.Context(), name)
	require.NoError(t, err)
	require.Len(t, m.Files, 2)
	for path, want := range map[string]string{m.Files[0]: "one", m.Files[1]: "two", m.Projector: "eyes"} {
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
	alias, err := New(dir, nil).Fetch(t.Context(), Name{Repo: "owner/repo", Quant: "q4_k_m"})
	require.NoError(t, err)
	require.Equal(t, m, alias)

	require.NoError(t, os.Remove(m.Files[1]))
	_, err = New(dir, nil).Fetch(t.Context(), name)
	require.NoError(t, err)
	require.FileExists(t, m.Files[1])

	server.Close()
	require.NoError(t, os.Rename(dir, dir+"-moved"))
	m, err = New(dir+"-moved", nil).Fetch(t.Context(), name)
	require.NoError(t, err)
	require.FileExists(t, m.Files[0])
}

func TestRefusalDiffersFromAnOutage(t *testing.T) {
	server := mirror(t, map[string]string{"m.gguf": ""})
	fetch := func(repo string) error {
		_, err := New(t.TempDir(), nil).Fetch(t.Context(), Name{Repo: repo})
		return err
	}
	require.ErrorIs(t, fetch("owner/other"), ErrRefused)
	require.ErrorIs(t, fetch("owner/repo"), ErrRefused)
	t.Setenv("HF_TOKEN", "")
	require.ErrorContains(t, fetch("owner/repo"), "set HF_TOKEN")

	server.Close()
	err := fetch("owner/repo")
	require.Error(t, err)
	require.NotErrorIs(t, err, ErrRefused)
}

func TestAListingIsAskedForAgainAfterA429(t *testing.T) {
	origin := mirror(t, map[string]string{"m.gguf": "weights"})
	var limited atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if limited.CompareAndSwap(false, true) {
			w.Header().Set("RateLimit", `"api";r=0;t=0`)
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		origin.Config.Handler.ServeHTTP(w, r)
	}))
	defer front.Close()
	t.Setenv("HF_ENDPOINT", front.URL)
	m, err := New(t.TempDir(), nil).Fetch(t.Context(), Name{Repo: "owner/repo"})
	require.NoError(t, err)
	require.FileExists(t, m.Files[0])
}

func TestUnconvertibleIsRefusedBeforeItsWeights(t *testing.T) {
	mirror(t, map[string]string{"config.json": `{"architectures":["GPT2LMHeadModel"]}`, "model.safetensors": ""})
	_, err := New(t.TempDir(), nil).Fetch(t.Context(), Name{Repo: "owner/repo"})
	require.ErrorIs(t, err, gguf.ErrUnsupported)
}

func TestParseName(t *testing.T) {
	for text, want := range map[string]Name{
		"a/b-0.6B":     {Repo: "a/b-0.6B"},
		"a/b:Q8_0":     {Repo: "a/b", Quant: "Q8_0"},
		"a/b/c/d.gguf": {Repo: "a/b", File: "c/d.gguf"},
	} {
		got, ok := ParseName(text)
		require.True(t, ok, text)
		require.Equal(t, want, got)
		require.Equal(t, text, got.String())
	}
	for _, text := range []string{"a", "a.gguf", "a/b.gguf", "./a", "../a/b.gguf", "/a/b", "~/a", "a/b/c", "a/b:", "a/b/../c.gguf"} {
		_, ok := ParseName(text)
		require.False(t, ok, text)
	}
}

func TestChoose(t *testing.T) {
	for _, c := range []struct{ name, files, want, wantErr string }{
		{name: "a/b", files: "m-F16.gguf m-Q4_K_M.gguf m-Q8_0.gguf model.safetensors", want: "m-Q4_K_M.gguf"},
		{name: "a/b", files: "imatrix.gguf mmproj-F32.gguf mmproj-f16.gguf the-only-model.gguf", want: "the-only-model.gguf mmproj-f16.gguf"},
		{name: "a/b", files: "eagle3-m-Q8_0.gguf MTP/mtp-m-Q4_K_M.gguf dflash-m-Q8_0.gguf dspark-m-Q8_0.gguf m-MXFP4.gguf", want: "m-MXFP4.gguf"},
		{name: "a/b:Q8_0", files: "eagle3-m-Q8_0.gguf m-MXFP4.gguf", wantErr: "it has m-MXFP4.gguf"},
		{name: "a/b/mtp-m.gguf", files: "mtp-m.gguf m.gguf", want: "mtp-m.gguf"},
		{name: "a/b:f16", files: "m-BF16.gguf m.F16.gguf", want: "m.F16.gguf"},
		{name: "a/b:Q6_K", files: "m-Q6_K_L.gguf model-Q6_K.gguf", want: "model-Q6_K.gguf"},
		{name: "a/b/x/m-Q2_K.gguf", files: "m-Q4_K_M.gguf x/m-Q2_K.gguf", want: "x/m-Q2_K.gguf"},
		{name: "a/b", files: "README.md config.json onnx/config.json model.safetensors", want: "config.json model.safetensors"},
		{name: "a/b:Q3_K", files: "m-Q8_0.gguf", wantErr: "it has m-Q8_0.gguf"},
		{name: "a/b:Q3_K", files: "model.safetensors", wantErr: "no GGUF files"},
		{name: "a/b", files: "m-00001-of-00002.gguf", wantErr: "lacks m-00002-of-00002.gguf"},
		{name: "a/b", files: "pytorch_model.bin", wantErr: "use a GGUF"},
	} {
		name, ok := ParseName(c.name)
		require.True(t, ok)
		var files []file
		for path := range strings.FieldsSeq(c.files) {
			files = append(files, file{Path: path})
		}
		chosen, err := choose(name, files)
		if c.wantErr != "" {
			require.ErrorContains(t, err, c.wantErr)
			continue
		}
		require.NoError(t, err)
		var got []string
		for _, f := range slices.Concat(chosen.parts, chosen.projector, chosen.description, chosen.weights) {
			got = append(got, f.Path)
		}
		require.Equal(t, c.want, strings.Join(got, " "))
	}
}
