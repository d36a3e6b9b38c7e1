package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// CacheDir is the absolute path of the folder for fetched programs and models:
// $RESPOOL_CACHE_DIR, else respool under the user's cache. It may not exist yet.
func CacheDir() (string, error) {
	if dir := os.Getenv("RESPOOL_CACHE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a cache folder (set RESPOOL_CACHE_DIR): %w", err)
	}
	return filepath.Abs(filepath.Join(dir, "respool"))
}

// MkdirAll creates the missing folders of dir with mode 0755 whatever the
// umask, since another account may run a program under them. Folders that exist
// keep their modes.
func MkdirAll(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MkdirAll(filepath.Dir(dir)); err != nil {
		return err
	}
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// Once calls build unless path exists, in one process at a time; the others
// wait for it. Build must create path last, and atomically.
func Once(ctx context.Context, path string, progress io.Writer, build func() error) error {
	if exists(path) {
		return nil
	}
	if err := MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	// The lock file stays: were it removed, two processes could each lock one.
	lock := flock.New(path + ".lock")
	defer lock.Close()
	locked, err := lock.TryLock()
	if err == nil && !locked {
		Sayf(progress, "Waiting for another process to finish %s", filepath.Base(path))
		_, err = lock.TryLockContext(ctx, 50*time.Millisecond)
	}
	if err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	if exists(path) {
		return nil
	}
	return build()
}

// WriteFile creates path with mode 0600 from what write produces. After a crash
// the file is whole or absent. Writers of one path must exclude each other.
func WriteFile(path string, write func(io.Writer) error) error {
	f, err := os.OpenFile(path+".part", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := write(f); err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return moveIntoPlace(f, path, 0o600)
}

func moveIntoPlace(f *os.File, path string, mode fs.FileMode) error {
	if err := errors.Join(f.Chmod(mode), f.Sync()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
