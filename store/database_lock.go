package store

import (
	"context"
	"errors"
	"time"
)

// ErrShared is for a database that a process on another NATS is using.
var ErrShared = errors.New("another respool is using this database; to share one, give every process the same --nats-url")

// databaseLock is the key of an advisory lock, which keeps processes that cannot hear each other
// from sharing a database. A process with its own NATS takes it exclusively. Projectors on an
// outside NATS share it. The number is "respool" in ASCII.
const databaseLock = 0x726573706f6f6c

// LockShared locks the database for projectors that share an outside NATS,
// until release is called.
func (s *Store) LockShared(ctx context.Context) (release func(), err error) {
	return s.lockDatabase(ctx, `SELECT pg_try_advisory_lock_shared($1)`)
}

// LockExclusive locks the database for a process that has its own NATS, until
// release is called. Whoever held a lease before is gone, so all are freed.
func (s *Store) LockExclusive(ctx context.Context) (release func(), err error) {
	release, err = s.lockDatabase(ctx, `SELECT pg_try_advisory_lock($1)`)
	if err != nil {
		return nil, err
	}
	err = s.exec(ctx, `
		WITH gone AS (DELETE FROM projectors)
		UPDATE partitions SET owner = NULL, epoch = epoch + 1, expires_at = '-infinity'`)
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func (s *Store) lockDatabase(ctx context.Context, sql string) (func(), error) {
	pooled, err := s.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	// The lock lasts as long as its connection, so that must leave the pool.
	conn := pooled.Hijack()
	release := func() { _ = conn.Close(context.WithoutCancel(ctx)) }
	// Postgres takes a moment to notice that the lock's last owner was killed, so this tries for two seconds.
	for range 20 {
		var locked bool
		if err := conn.QueryRow(ctx, sql, databaseLock).Scan(&locked); err != nil {
			release()
			return nil, err
		}
		if locked {
			return release, nil
		}
		time.Sleep(100 * time.Millisecond)
	}
	release()
	return nil, ErrShared
}
