package localpg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"respool/internal/wait"
)

// How long leftover processes have before each harder step.
const (
	quitAfter   = 2 * time.Second
	killAfter   = 4 * time.Second
	giveUpAfter = 30 * time.Second
)

// vacate ends the processes of an earlier run and returns the cluster's folder,
// open and locked, for the next postmaster to inherit.
//
// Every process of a run inherits that lock, so getting it proves that they have
// all gone. Process ids cannot prove that: they are reused, a zombie keeps its
// own, and backends outlive the postmaster.
func vacate(ctx context.Context, cluster string) (*os.File, error) {
	dir, err := os.Open(cluster)
	if err != nil {
		return nil, err
	}
	err = evict(ctx, dir)
	if err == nil {
		err = removeStaleFiles(cluster)
	}
	if err != nil {
		_ = dir.Close()
		return nil, fmt.Errorf("clear an earlier PostgreSQL from %s: %w", cluster, err)
	}
	return dir, nil
}

// evict signals the processes that have dir locked, harder each time, until it gets the lock.
func evict(ctx context.Context, dir *os.File) error {
	title, err := titleOf(dir)
	if err != nil {
		return err
	}
	var sent syscall.Signal
	began := time.Now()
	for {
		err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return err
		}
		sig := fastShutdown
		waited := time.Since(began)
		switch {
		case waited > giveUpAfter:
			return fmt.Errorf("processes that cannot be ended from here still use it; look for %s in ps", title)
		case waited > killAfter:
			sig = syscall.SIGKILL
		case waited > quitAfter:
			sig = syscall.SIGQUIT
		}
		if sig != sent || sig == syscall.SIGKILL {
			signalTitled(title, sig)
			sent = sig
		}
		if !wait.For(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

// removeStaleFiles removes the lock files of a postmaster that vacate has proved
// dead, since Postgres would believe any live process with the id in them. Those
// of a server that someone started by hand are left for Postgres to judge.
func removeStaleFiles(cluster string) error {
	const portLine = 3
	for _, name := range []string{"postmaster.pid", socketName + ".lock"} {
		path := filepath.Join(cluster, name)
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if lines := strings.Split(string(text), "\n"); len(lines) > portLine && lines[portLine] != port {
			continue
		}
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return nil
}
