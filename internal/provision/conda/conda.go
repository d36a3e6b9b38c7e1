// Package conda installs programs from conda-forge, each in an environment of
// its own under respool's cache. It owns finding or fetching an installer and
// telling a finished install from an interrupted one. It uses no other channel.
package conda

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"respool/internal/provision/child"
	"respool/internal/provision/download"
)

// Package is a program to install.
type Package struct {
	// Name is the environment's folder.
	Name string
	// Specs are conda match specs, best first. One is passed over only if the
	// channel cannot satisfy it, not when the network fails.
	Specs []string
	// Program is a file that the package puts in bin.
	Program string
	// Cache is the absolute path to install under. Empty means download.CacheDir.
	Cache string
}

// Install returns the bin folder of the package's environment, which every
// account may read. Once installed it runs nothing and needs no network.
func Install(ctx context.Context, p Package, progress io.Writer) (string, error) {
	if p.Cache == "" {
		var err error
		p.Cache, err = download.CacheDir()
		if err != nil {
			return "", err
		}
	}
	// An environment has its own path built in, so it cannot be renamed into
	// place. A marker beside it says that it is whole.
	prefix := filepath.Join(p.Cache, "conda", p.Name)
	marker := prefix + ".installed"
	program := filepath.Join(prefix, "bin", p.Program)
	if _, err := os.Stat(marker); err == nil {
		if _, err := os.Stat(program); errors.Is(err, os.ErrNotExist) {
			// Someone removed the environment to make room.
			_ = os.Remove(marker)
		}
	}
	err := download.Once(ctx, marker, progress, func() error {
		spec, err := p.create(ctx, prefix, progress)
		if err != nil {
			return err
		}
		if _, err := os.Stat(program); err != nil {
			return err
		}
		return download.WriteFile(marker, func(w io.Writer) error {
			_, err := fmt.Fprintln(w, spec)
			return err
		})
	})
	if err != nil {
		return "", fmt.Errorf("install %s from conda-forge: %w", p.Name, err)
	}
	return filepath.Dir(program), nil
}

// create builds the environment afresh, and returns the spec that was installed.
func (p Package) create(ctx context.Context, prefix string, progress io.Writer) (string, error) {
	installer, err := findInstaller(ctx, p.Cache, micromambaRelease, progress)
	if err != nil {
		return "", err
	}
	download.Sayf(progress, "Installing %s from conda-forge into %s", p.Name, prefix)

	// Archives outlast an interrupted install, so that the next one resumes.
	work := prefix + ".work"
	err = errors.New("no version was asked for")
	for _, spec := range p.Specs {
		if err := os.RemoveAll(prefix); err != nil {
			return "", err
		}
		stop := heartbeat(progress, p.Name)
		err = runInstaller(ctx, installer, prefix, work, spec)
		stop()
		if err == nil {
			return spec, os.RemoveAll(work)
		}
		if !errors.Is(err, errUnsatisfiable) {
			break
		}
		download.Sayf(progress, "conda-forge has no %s for this machine", spec)
	}
	return "", err
}

func runInstaller(ctx context.Context, installer, prefix, work, spec string) error {
	// Only a shell can set a child's umask without changing this process's.
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", `umask 022 && exec "$@"`, "sh",
		installer, "create", "--yes", "--prefix", prefix, "-c", "conda-forge", "--override-channels", spec)
	// Files are hard links into the package cache and share its modes, so the
	// user's own cache will not do.
	cmd.Env = append(os.Environ(), "MAMBA_ROOT_PREFIX="+work, "CONDA_PKGS_DIRS="+filepath.Join(work, "pkgs"))
	var output child.Tail
	var verdict solverVerdict
	cmd.Stdout = io.MultiWriter(&output, &verdict)
	cmd.Stderr = cmd.Stdout
	err := child.Run(cmd)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case verdict.unsatisfiable():
		err = errUnsatisfiable
	}
	return fmt.Errorf("%s create %s: %w\n%s", filepath.Base(installer), spec, err, &output)
}

// heartbeat shows that an install is alive, since installers print nothing of
// use when they have no terminal.
func heartbeat(progress io.Writer, name string) (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		began, tick := time.Now(), time.Tick(5*time.Second)
		for {
			select {
			case <-quit:
				return
			case <-tick:
				download.Sayf(progress, "Installing %s: %s so far", name, time.Since(began).Round(time.Second))
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}
