package localpg

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"respool/internal/provision/conda"
	"respool/internal/provision/download"
)

const (
	anyMajor      = 0
	oldestMajor   = 14
	downloadMajor = 18

	binVariable = "RESPOOL_POSTGRES_BIN"
	// sharedCache takes root's download when the usual cache is closed to other
	// accounts. Unlike the cluster, programs cannot be reached through a
	// descriptor: they find their libraries and data by their real path.
	sharedCache = "/var/cache/respool"
)

var versionPattern = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

// binaries is an installation that the account can run.
type binaries struct {
	dir   string
	major int
}

func (b binaries) path(program string) string { return filepath.Join(b.dir, program) }

// findBinaries returns an installation of the given major version.
func findBinaries(ctx context.Context, a account, major int, progress io.Writer) (binaries, error) {
	dir := os.Getenv(binVariable)
	switch dir {
	case "download":
		// Installed servers are not looked for.
	case "":
		for _, dir := range installedDirs(ctx) {
			if b, err := probe(ctx, a, dir, major); err == nil {
				return b, nil
			}
		}
	default:
		b, err := probe(ctx, a, dir, major)
		if err != nil {
			return b, fmt.Errorf("%s=%s: %w", binVariable, dir, err)
		}
		return b, nil
	}
	if err := ctx.Err(); err != nil {
		return binaries{}, err
	}
	major = cmp.Or(major, downloadMajor)
	b, err := downloadBinaries(ctx, a, major, progress)
	if err != nil {
		return b, fmt.Errorf("PostgreSQL %d is needed: install it, or name its bin folder in %s: %w", major, binVariable, err)
	}
	return b, nil
}

// installedDirs lists folders that may contain a server, best first.
func installedDirs(ctx context.Context) []string {
	var dirs []string
	if path, err := exec.LookPath("postgres"); err == nil {
		dirs = append(dirs, filepath.Dir(path))
	}
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(out)))
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*/bin",
		"/usr/pgsql-*/bin",
		"/opt/homebrew/opt/postgresql*/bin",
		"/usr/local/opt/postgresql*/bin",
		"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	} {
		matches, _ := filepath.Glob(pattern)
		slices.Reverse(matches) // newest first
		dirs = append(dirs, matches...)
	}
	return dirs
}

// probe checks that dir contains a server of the wanted version, by running it as
// the account.
func probe(ctx context.Context, a account, dir string, want int) (binaries, error) {
	postgres, err := filepath.Abs(filepath.Join(dir, "postgres"))
	if err == nil {
		postgres, err = filepath.EvalSymlinks(postgres)
	}
	if err != nil {
		return binaries{}, err
	}
	b := binaries{dir: filepath.Dir(postgres)}
	if _, err := os.Stat(b.path("initdb")); err != nil {
		return binaries{}, err
	}
	out, err := a.command(ctx, postgres, "--version").CombinedOutput()
	if err != nil {
		if a.dropTo != nil {
			err = fmt.Errorf("as user %d, since PostgreSQL cannot run as root: %w", a.dropTo.Uid, err)
		}
		return binaries{}, fmt.Errorf("run postgres --version: %w %s", err, bytes.TrimSpace(out))
	}
	if m := versionPattern.FindSubmatch(out); m != nil {
		b.major, _ = strconv.Atoi(string(m[1]))
	}
	switch {
	case b.major < oldestMajor:
		return binaries{}, fmt.Errorf("found %q, but need PostgreSQL %d or newer", bytes.TrimSpace(out), oldestMajor)
	case want != anyMajor && b.major != want:
		return binaries{}, fmt.Errorf("found PostgreSQL %d, but the cluster was made by PostgreSQL %d", b.major, want)
	}
	return b, nil
}

func downloadBinaries(ctx context.Context, a account, major int, progress io.Writer) (binaries, error) {
	cache, err := download.CacheDir()
	if a.dropTo != nil && (err != nil || !openToAll(cache)) {
		cache, err = sharedCache, nil
	}
	if err != nil {
		return binaries{}, err
	}
	dir, err := conda.Install(ctx, conda.Package{
		Name:    fmt.Sprintf("postgresql-%d", major),
		Specs:   []string{fmt.Sprintf("postgresql=%d", major)},
		Program: "postgres",
		Cache:   cache,
	}, progress)
	if err != nil {
		return binaries{}, err
	}
	return probe(ctx, a, dir, major)
}

// openToAll reports whether any account can pass through the part of the
// absolute path dir that exists.
func openToAll(dir string) bool {
	if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
		return false
	}
	if target, err := filepath.EvalSymlinks(dir); err == nil && target != dir && !openToAll(target) {
		return false
	}
	return dir == "/" || openToAll(filepath.Dir(dir))
}
