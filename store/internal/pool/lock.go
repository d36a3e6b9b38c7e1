package pool

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrLocked is for an advisory lock that another session has.
var ErrLocked = errors.New("the lock is taken")

// A Lock is an advisory lock on a connection of its own. It is for one goroutine.
type Lock struct {
	pool   *Pool
	key    int64
	shared bool

	conn *pgx.Conn
	// pid and startedAt name the session that had the lock last.
	pid       int32
	startedAt time.Time
}

// NewLock returns a lock that has not been taken.
func (p *Pool) NewLock(key int64, shared bool) *Lock { return &Lock{pool: p, key: key, shared: shared} }

// Try takes the lock, or returns ErrLocked.
func (l *Lock) Try(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, max(l.pool.config.ConnectTimeout, connectTimeout))
	defer cancel()
	conn, err := l.pool.Connect(ctx)
	if err != nil {
		return err
	}
	l.conn = conn
	if err := l.take(ctx); err != nil {
		l.Release()
		return err
	}
	return nil
}

func (l *Lock) take(ctx context.Context) error {
	s, err := inspect(ctx, l.conn)
	if err != nil {
		return err
	}
	if l.pid != 0 {
		// Postgres may not have noticed that the last connection broke, and then keeps its lock.
		const sql = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = $1 AND backend_start = $2
			AND pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND (classid::bigint << 32 | objid::bigint) = $3)`
		if _, err := l.conn.Exec(ctx, sql, l.pid, l.startedAt, l.key); err != nil {
			return err
		}
	}
	prepare, function := `SET idle_session_timeout = 0`, "pg_try_advisory_lock"
	if s.pooled {
		// Only an open transaction keeps a pooler from passing the session on. It has no snapshot, so it does not delay vacuum.
		prepare = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0`
		function = "pg_try_advisory_xact_lock"
	}
	if l.shared {
		function += "_shared"
	}
	if _, err := l.conn.Exec(ctx, prepare); err != nil {
		return err
	}
	var (
		locked    bool
		pid       int32
		startedAt time.Time
	)
	sql := `SELECT ` + function + `($1::bigint), pid, backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid()`
	if err := l.conn.QueryRow(ctx, sql, l.key).Scan(&locked, &pid, &startedAt); err != nil {
		return err
	}
	if !locked {
		return ErrLocked
	}
	l.pid, l.startedAt = pid, startedAt
	return nil
}

// AwaitLoss returns when the lock's connection breaks, or ctx ends.
func (l *Lock) AwaitLoss(ctx context.Context) {
	// Nothing is listened to, so only an error ends the wait.
	_ = l.conn.PgConn().WaitForNotification(ctx)
}

// Release closes the lock's connection, if it has one.
func (l *Lock) Release() {
	if l.conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = l.conn.Close(ctx)
	l.conn = nil
}
