// Package localpg runs a real PostgreSQL under a folder, for a respool that was
// given no database. It owns the binaries, the cluster and the server's life. It
// knows nothing of the schema, opens no TCP port, and never removes a cluster.
package localpg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"github.com/gofrs/flock"

	"respool/internal/provision/child"
)

// ErrInUse means that another Server has the folder, in this process or another.
var ErrInUse = errors.New("in use by another respool")

// Config says where to run Postgres.
type Config struct {
	// Dir is created if missing. Everything is kept in its postgres subfolder.
	Dir string
	// Progress is told of downloads. It may be nil.
	Progress io.Writer
	// Log is told of crashes and restarts. It may be nil.
	Log *slog.Logger
}

// Server is a running Postgres, which is restarted if it dies.
type Server struct {
	home    home
	bin     binaries
	account account
	log     *slog.Logger
	url     string
	lock    *flock.Flock
	link    *socketLink // nil unless the socket's own path is unusable
	stop    func() error
}

// Start creates the cluster if there is none, and returns once it accepts
// connections. The context bounds only that; the server runs until Stop.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	s := &Server{log: cfg.Log}
	if s.log == nil {
		s.log = slog.New(slog.DiscardHandler)
	}
	var err error
	s.home, err = homeIn(cfg.Dir)
	if err != nil {
		return nil, err
	}
	s.lock, err = s.home.claim()
	if err != nil {
		return nil, err
	}
	var running *postmaster
	err = s.prepare(ctx, cfg.Progress)
	if err == nil {
		running, err = s.launch(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.release())
	}

	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stopped := make(chan error, 1)
	go func() { stopped <- s.supervise(life, running) }()
	s.stop = sync.OnceValue(func() error {
		cancel()
		return errors.Join(<-stopped, s.release())
	})
	return s, nil
}

// URL is a pgx connection string for a superuser and a UTF8 database. It contains
// the password, and stays valid across restarts of Postgres.
func (s *Server) URL() string { return s.url }

// Stop ends all sessions, shuts Postgres down cleanly and frees the folder.
// Further calls return the same result.
func (s *Server) Stop() error { return s.stop() }

// Install makes sure that there are binaries for a new cluster.
func Install(ctx context.Context, progress io.Writer) error {
	account, err := accountFor("")
	if err != nil {
		return err
	}
	_, err = findBinaries(ctx, account, anyMajor, progress)
	return err
}

func (s *Server) prepare(ctx context.Context, progress io.Writer) error {
	major, err := s.home.clusterMajor()
	if err != nil {
		return err
	}
	s.account, err = accountFor(s.home.cluster())
	if err != nil {
		return err
	}
	s.bin, err = findBinaries(ctx, s.account, major, progress)
	if err != nil {
		return err
	}
	if major == anyMajor {
		s.log.Info("creating a PostgreSQL cluster", "dir", s.home.cluster(), "major", s.bin.major)
		if err := s.createCluster(ctx); err != nil {
			return fmt.Errorf("create a PostgreSQL cluster in %s: %w", s.home.cluster(), err)
		}
	}
	if err := s.account.adopt(s.home.cluster()); err != nil {
		return err
	}
	s.link, err = linkSocket(s.home)
	if err != nil {
		return fmt.Errorf("make a short path to PostgreSQL's socket: %w", err)
	}
	s.url, err = s.home.url()
	return err
}

// supervise keeps Postgres running until ctx ends, then shuts it down.
func (s *Server) supervise(ctx context.Context, running *postmaster) error {
	var backoff child.Backoff
	for {
		select {
		case <-ctx.Done():
			return s.shutDown(running)
		case <-running.Done():
		}
		s.log.Error("PostgreSQL died; restarting it", "status", running.Status(), "log", running.output.String())
		running = s.relaunch(ctx, &backoff)
		if running == nil {
			return s.sweep()
		}
		s.log.Info("PostgreSQL is back")
	}
}

// relaunch tries to start Postgres until it succeeds. It returns nil if ctx ends first.
func (s *Server) relaunch(ctx context.Context, backoff *child.Backoff) *postmaster {
	for backoff.Wait(ctx) {
		running, err := s.launch(ctx)
		if err == nil {
			return running
		}
		if ctx.Err() == nil {
			s.log.Error("PostgreSQL did not restart", "err", err)
		}
	}
	return nil
}

func (s *Server) release() error {
	return errors.Join(s.link.remove(), s.lock.Close())
}
