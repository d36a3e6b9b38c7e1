package localpg

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"respool/internal/provision/child"
)

const (
	// fastShutdown makes Postgres end its sessions, checkpoint and exit.
	fastShutdown  = syscall.SIGINT
	shutdownGrace = time.Minute
	pollInterval  = 20 * time.Millisecond
)

// postmaster is one run of the server's main process.
type postmaster struct {
	*child.Process
	output *child.Tail
}

// settings go on the command line, where no configuration file overrides them.
func settings(title string) []string {
	var args []string
	for _, setting := range []string{
		"cluster_name=" + title,
		"listen_addresses=",
		"port=" + port,
		// Relative to the cluster, so that its path may be of any length.
		"unix_socket_directories=.",
		"unix_socket_permissions=0700",
		"fsync=on",
		"logging_collector=off",
		"log_destination=stderr",
		// In the server's log, LOG ranks above ERROR, whose messages quote values.
		"log_min_messages=log",
		"log_min_error_statement=panic",
		"log_error_verbosity=terse",
		"log_parameter_max_length=0",
		"log_parameter_max_length_on_error=0",
	} {
		args = append(args, "-c", setting)
	}
	return args
}

// launch starts Postgres and waits until it accepts connections.
func (s *Server) launch(ctx context.Context) (*postmaster, error) {
	dir, err := vacate(ctx, s.home.cluster())
	if err != nil {
		return nil, err
	}
	p, err := s.spawn(dir)
	// From here on, only Postgres's processes have the lock on dir.
	_ = dir.Close()
	if err != nil {
		return nil, fmt.Errorf("start PostgreSQL: %w", err)
	}
	if err := s.awaitReady(ctx, p); err != nil {
		_ = p.Stop(fastShutdown, quitAfter)
		return nil, errors.Join(fmt.Errorf("start PostgreSQL in %s: %w\n%s", s.home.cluster(), err, p.output), s.sweep())
	}
	return p, nil
}

func (s *Server) spawn(dir *os.File) (*postmaster, error) {
	title, err := titleOf(dir)
	if err != nil {
		return nil, err
	}
	args := append([]string{"-D", inheritedPath(dir)}, settings(title)...)
	cmd := s.account.command(context.Background(), s.bin.path("postgres"), args...)
	cmd.ExtraFiles = []*os.File{dir}
	p := &postmaster{output: &child.Tail{}}
	cmd.Stdout, cmd.Stderr = p.output, p.output
	p.Process, err = child.Start(cmd, fastShutdown)
	return p, err
}

// awaitReady has no deadline of its own, since crash recovery may take
// any length of time.
func (s *Server) awaitReady(ctx context.Context, p *postmaster) error {
	config, err := pgconn.ParseConfig(s.url)
	if err != nil {
		return err
	}
	for {
		conn, err := pgconn.ConnectConfig(ctx, config)
		if err == nil {
			return conn.Close(ctx)
		}
		// Class 57 is a server that is starting or stopping. Any other refusal
		// will not pass with time.
		if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code[:2] != "57" {
			return refusal
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.Done():
			return fmt.Errorf("it exited (%s)", p.Status())
		case <-time.After(pollInterval):
		}
	}
}

func (s *Server) shutDown(p *postmaster) error {
	if err := p.Stop(fastShutdown, shutdownGrace); err != nil {
		return errors.Join(fmt.Errorf("stop PostgreSQL: %w\n%s", err, p.output), s.sweep())
	}
	return nil
}

// sweep ends whatever a postmaster that did not exit cleanly has left running.
func (s *Server) sweep() error {
	dir, err := vacate(context.Background(), s.home.cluster())
	if err != nil {
		return err
	}
	return dir.Close()
}
