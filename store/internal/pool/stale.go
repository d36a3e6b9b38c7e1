package pool

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// errStaleSession is for a session that a pooler opened during a read-only spell, and would keep for an hour. It has been ended.
var errStaleSession = errors.New("the pooler's session was still read-only")

// maxStaleSessions bounds how many are ended in a row.
const maxStaleSessions = 100

// endStaleSessionSQL ends its own session if that is read-only by an ALTER DATABASE or ALTER ROLE that has been undone since.
const endStaleSessionSQL = `
	SELECT pg_terminate_backend(pg_backend_pid()) FROM pg_settings
	WHERE name = 'default_transaction_read_only' AND setting = 'on' AND source IN ('database', 'user', 'database user', 'global')
		AND NOT EXISTS (
			SELECT FROM pg_db_role_setting, unnest(setconfig) AS entry
			WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
				AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
				AND CASE WHEN starts_with(entry, name || '=') THEN split_part(entry, '=', 2)::bool END
		)`

// endIfStale returns errStaleSession if it has ended the connection's session.
func endIfStale(ctx context.Context, conn *pgx.Conn) error {
	_, err := conn.Exec(ctx, endStaleSessionSQL)
	if codeOf(err) == adminShutdown {
		return errStaleSession
	}
	return err
}

// endStaleSessions ends those among a pooler's idle sessions. The pooler hands out the one that was used last,
// so each sound one is kept busy until the end. In session mode one is enough, because setUp checks the others.
func (p *Pool) endStaleSessions(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	wanted := directSize
	if p.namesStatements {
		wanted = 1
	}
	var opened []*pgx.Conn
	defer func() {
		for _, conn := range opened {
			_, _ = conn.Exec(ctx, `ROLLBACK`) // spares the pooler from closing the session
			_ = conn.Close(ctx)
		}
	}()
	for sound := 0; sound < wanted && len(opened) < maxStaleSessions; {
		conn, err := p.Connect(ctx)
		if err != nil {
			return
		}
		opened = append(opened, conn)
		if _, err := conn.Exec(ctx, `BEGIN`); err != nil {
			return
		}
		if errors.Is(endIfStale(ctx, conn), errStaleSession) {
			continue
		}
		s, err := inspect(ctx, conn)
		if err != nil || s.readOnly {
			return
		}
		sound++
	}
}
