package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"respool/internal/foldversion"
	"respool/internal/wait"
	"respool/store/internal/pool"
)

// ErrShared is for a database that a process on another NATS is using.
var ErrShared = errors.New("another respool is using this database; to share one, give every process the same --nats-url")

// databaseLock is the key of an advisory lock, which keeps processes that cannot hear each other
// from sharing a database. A process with its own NATS takes it exclusively. Projectors on an
// outside NATS share it. The number is "respool" in ASCII.
const databaseLock = 0x726573706f6f6c

const (
	lockRetryEvery = 50 * time.Millisecond
	// lockWait is for Postgres to notice that the lock's last owner was killed.
	lockWait = 2 * time.Second
	// relockWait is for a running process to take the lock again after Postgres has dropped it.
	relockWait = 300 * time.Millisecond
	// firstReleaseWait is for a projector of the first release to renew its leases. It never takes the lock again.
	firstReleaseWait = 1200 * time.Millisecond
)

// LockShared locks the database for projectors that share an outside NATS,
// until release is called.
func (s *Store) LockShared(ctx context.Context) (release func(), err error) {
	if _, err := s.yieldToRunning(ctx); err != nil {
		return nil, err
	}
	return s.lockDatabase(ctx, s.pool.NewLock(databaseLock, true))
}

// LockExclusive locks the database for a process that has its own NATS, until
// release is called. Whoever held a lease before is gone, so all are freed.
func (s *Store) LockExclusive(ctx context.Context) (release func(), err error) {
	renewed, err := s.yieldToRunning(ctx)
	if err == nil && renewed {
		// One renewal may have been the last statement of a process that was killed.
		renewed, err = s.yieldToRunning(ctx)
	}
	if err != nil {
		return nil, err
	}
	if renewed {
		return nil, ErrShared
	}
	release, err = s.lockDatabase(ctx, s.pool.NewLock(databaseLock, false))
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

// LockLost is closed if Postgres dropped the lock of LockShared or LockExclusive, and a
// process on another NATS took it first. The caller must then stop projecting.
func (s *Store) LockLost() <-chan struct{} { return s.lockLost }

// yieldToRunning waits a moment if a projector has not resigned and yet nobody has the lock. That projector
// was killed, or else Postgres has just restarted. The result says whether a projector renewed its leases meanwhile.
func (s *Store) yieldToRunning(ctx context.Context) (renewed bool, err error) {
	var (
		lastExpiry           *time.Time
		firstRelease, locked bool
	)
	err = s.pool.QueryRow(ctx, `
		SELECT max(expires_at), coalesce(bool_or(max_fold = $1 AND expires_at >= now()), false), EXISTS (
			SELECT FROM pg_locks WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = $2
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
		) FROM projectors WHERE isfinite(expires_at)`, foldversion.First, databaseLock).Scan(&lastExpiry, &firstRelease, &locked)
	if err != nil || locked || lastExpiry == nil {
		return false, err
	}
	pause := relockWait
	if firstRelease {
		pause = firstReleaseWait
	}
	wait.For(ctx, pause)
	err = s.pool.QueryRow(ctx, `SELECT EXISTS (SELECT FROM projectors WHERE expires_at > $1 AND isfinite(expires_at))`, lastExpiry).
		Scan(&renewed)
	return renewed, err
}

func (s *Store) lockDatabase(ctx context.Context, lock *pool.Lock) (func(), error) {
	if err := takeLock(ctx, lock); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var keeping sync.WaitGroup
	keeping.Go(func() { s.keepLock(ctx, lock) })
	return func() {
		stop()
		keeping.Wait()
	}, nil
}

// takeLock returns ErrShared if another process has the lock for all of lockWait.
func takeLock(ctx context.Context, lock *pool.Lock) error {
	deadline := time.Now().Add(lockWait)
	for {
		err := lock.Try(ctx)
		if !errors.Is(err, pool.ErrLocked) {
			return err
		}
		if time.Now().After(deadline) {
			return ErrShared
		}
		wait.For(ctx, 2*lockRetryEvery)
	}
}

// keepLock takes the lock again whenever its connection breaks, and releases it when ctx ends.
func (s *Store) keepLock(ctx context.Context, lock *pool.Lock) {
	for {
		lock.AwaitLoss(ctx)
		lock.Release()
		for {
			if !wait.For(ctx, lockRetryEvery) {
				return
			}
			err := takeLock(ctx, lock)
			if err == nil {
				break
			}
			if errors.Is(err, ErrShared) {
				s.loseLock()
				return
			}
		}
	}
}
