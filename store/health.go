package store

import (
	"context"
	"errors"
	"time"

	"respool/internal/outage"
)

const (
	// writeProbeTimeout is how long a commit may take before writes count as not working.
	writeProbeTimeout = 2 * time.Second
	// diskFullFor is how long a full disk is remembered. The probe needs no new page, so it can succeed on one.
	diskFullFor = 5 * time.Second
)

// Ping reports whether Postgres answers.
func (s *Store) Ping(ctx context.Context) error { return s.pool.Ping(ctx) }

// CheckWrites commits one small row, and returns the error if that fails. Calls that overlap share one commit.
func (s *Store) CheckWrites(ctx context.Context) error {
	_, err, _ := s.writeProbes.Do("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeProbeTimeout)
		defer cancel()
		return nil, s.exec(ctx, `INSERT INTO write_probe (written_at) VALUES (now()) ON CONFLICT (id) DO UPDATE SET written_at = now()`)
	})
	if err == nil && s.pool.DiskWasFullWithin(diskFullFor) {
		return outage.DiskFull
	}
	return err
}

// CauseOf returns the outage that explains an error, or the empty cause if none does.
func (s *Store) CauseOf(err error) outage.Cause {
	if cause, ok := errors.AsType[outage.Cause](err); ok {
		return cause
	}
	return s.pool.CauseOf(err)
}

// CommitsSynchronously reports whether a commit waits for the disk and for any synchronous replica. Only the URL can turn that off.
func (s *Store) CommitsSynchronously(ctx context.Context) (bool, error) {
	var synchronous bool
	err := s.pool.QueryRow(ctx, `SELECT current_setting('synchronous_commit') IN ('on', 'remote_apply')`).Scan(&synchronous)
	return synchronous, err
}
