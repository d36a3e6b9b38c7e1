package localpg

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"
)

// home is the absolute path of the folder that contains everything. It belongs to
// respool's own account with mode 0700, which is what keeps other users, and
// other processes of Postgres's account, from the socket and the files.
type home string

func homeIn(dir string) (home, error) {
	if dir == "" {
		return "", errors.New("no data folder was given")
	}
	path, err := filepath.Abs(filepath.Join(dir, "postgres"))
	return home(path), err
}

func (h home) path(name string) string { return filepath.Join(string(h), name) }
func (h home) cluster() string         { return h.path("data") }
func (h home) passwordFile() string    { return h.path("password") }
func (h home) serviceFile() string     { return h.path("pg_service.conf") }
func (h home) linkRecord() string      { return h.path("socket") }

// claim creates the folder and locks it. The lock closes on exec, so no child
// keeps it after this process has gone.
func (h home) claim() (*flock.Flock, error) {
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return nil, fmt.Errorf("create the data folder: %w", err)
	}
	lock := flock.New(h.path("lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the data folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("data folder %s is %w: stop that one, or choose another --data-dir", filepath.Dir(string(h)), ErrInUse)
	}
	err = errors.Join(os.Chmod(string(h), 0o700), os.WriteFile(h.serviceFile(), []byte("["+role+"]\n"), 0o600))
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// clusterMajor returns the cluster's major version, or anyMajor if there is no
// cluster yet.
func (h home) clusterMajor() (int, error) {
	// A dangling link is a disk that is not mounted, not a fresh start.
	if _, err := os.Lstat(h.cluster()); errors.Is(err, fs.ErrNotExist) {
		return anyMajor, nil
	}
	entries, err := os.ReadDir(h.cluster())
	if err != nil {
		return 0, fmt.Errorf("read the PostgreSQL cluster: %w", err)
	}
	if len(entries) == 0 {
		return anyMajor, nil
	}
	text, err := os.ReadFile(filepath.Join(h.cluster(), "PG_VERSION"))
	if err == nil {
		if major, _ := strconv.Atoi(strings.TrimSpace(string(text))); major >= oldestMajor {
			return major, nil
		}
		err = fmt.Errorf("it holds %.20q, not a version from %d on", text, oldestMajor)
	}
	return 0, fmt.Errorf("%s is not empty and has no usable PG_VERSION (%w); "+
		"it was left as it is: restore it or move it away", h.cluster(), err)
}
