package conda

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"respool/internal/provision/download"
)

const micromambaRelease = "https://github.com/mamba-org/micromamba-releases/releases/latest/download"

// findInstaller returns an installer from PATH, or else micromamba from the
// release at the given URL, kept under cache.
func findInstaller(ctx context.Context, cache, release string, progress io.Writer) (string, error) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	path := filepath.Join(cache, "bin", "micromamba")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := fetchMicromamba(ctx, release, path, progress); err != nil {
		return "", fmt.Errorf("no micromamba, mamba or conda is on PATH, and fetching micromamba failed: %w", err)
	}
	return path, nil
}

func fetchMicromamba(ctx context.Context, release, path string, progress io.Writer) error {
	system := runtime.GOOS + "/" + runtime.GOARCH
	platform, ok := map[string]string{
		"linux/amd64":   "linux-64",
		"linux/arm64":   "linux-aarch64",
		"linux/ppc64le": "linux-ppc64le",
		"darwin/amd64":  "osx-64",
		"darwin/arm64":  "osx-arm64",
	}[system]
	if !ok {
		return fmt.Errorf("there is no build for %s", system)
	}
	url := release + "/micromamba-" + platform
	digest, err := publishedDigest(ctx, url+".sha256")
	if err != nil {
		return err
	}
	return download.File(ctx, download.Request{
		URL: url, Checksum: download.SHA256(digest), Path: path, Mode: 0o755, Progress: progress,
	})
}

// publishedDigest reads a digest that stands alone or before a file name.
func publishedDigest(ctx context.Context, url string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("get %s: %w", url, &download.StatusError{Code: resp.StatusCode})
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, 1024))
	if err != nil {
		return "", fmt.Errorf("get %s: %w", url, err)
	}
	digest, _, _ := strings.Cut(strings.TrimSpace(string(body)), " ")
	return digest, nil
}
