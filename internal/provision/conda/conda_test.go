package conda

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInstall(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	t.Setenv("RESPOOL_CACHE_DIR", filepath.Join(t.TempDir(), "my cache"))
	prefix := filepath.Join(os.Getenv("RESPOOL_CACHE_DIR"), "conda", "zstd")
	p := Package{Name: "zstd", Specs: []string{"zstd=0.0.0", "zstd"}, Program: "zstd"}

	// An interrupted install has got as far as an empty program.
	require.NoError(t, os.MkdirAll(filepath.Join(prefix, "bin"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(prefix, "bin", "zstd"), nil, 0o700))

	var progress strings.Builder
	bin, err := Install(t.Context(), p, &progress)
	require.NoError(t, err)
	require.Contains(t, progress.String(), "conda-forge has no zstd=0.0.0")
	out, err := exec.Command(filepath.Join(bin, "zstd"), "--version").Output()
	require.NoError(t, err)
	require.Contains(t, string(out), "Zstandard")
	for _, path := range []string{prefix, bin, filepath.Join(bin, "zstd")} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, fs.FileMode(0o005), info.Mode()&0o007, path)
	}

	// From here on, any use of the installer fails.
	broken := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(broken, "micromamba"), []byte("#!/bin/sh\necho no network\nexit 1\n"), 0o700))
	t.Setenv("PATH", broken)
	again, err := Install(t.Context(), p, nil)
	require.NoError(t, err)
	require.Equal(t, bin, again)

	require.NoError(t, os.RemoveAll(prefix))
	_, err = Install(t.Context(), p, nil)
	require.ErrorContains(t, err, "create zstd=0.0.0: exit status 1\n    no network", "only the solver may pass over a spec")
}

func TestFetchesMicromambaWhenThereIsNoInstaller(t *testing.T) {
	t.Setenv("PATH", "")
	const genuine = "#!/bin/sh\necho genuine\n"
	release := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, "/absent/"):
			http.NotFound(w, r)
		case strings.HasSuffix(r.URL.Path, ".sha256"):
			fmt.Fprintf(w, "%x  micromamba\n", sha256.Sum256([]byte(genuine)))
		case strings.HasPrefix(r.URL.Path, "/good/micromamba-"):
			fmt.Fprint(w, genuine)
		default:
			fmt.Fprint(w, "damaged")
		}
	}))
	defer release.Close()
	cache := t.TempDir()

	_, err := findInstaller(t.Context(), cache, release.URL+"/absent", nil)
	require.ErrorContains(t, err, "no micromamba, mamba or conda is on PATH")
	_, err = findInstaller(t.Context(), cache, release.URL+"/damaged", nil)
	require.ErrorContains(t, err, "checksum mismatch")
	path, err := findInstaller(t.Context(), cache, release.URL+"/good", nil)
	require.NoError(t, err)
	out, err := exec.Command(path).Output()
	require.NoError(t, err)
	require.Equal(t, "genuine\n", string(out))

	again, err := findInstaller(t.Context(), cache, release.URL+"/absent", nil)
	require.NoError(t, err)
	require.Equal(t, path, again)
}
