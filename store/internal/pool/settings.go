package pool

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// defaults apply unless the URL sets them. They are not sent as startup parameters, which PgBouncer refuses.
var defaults = []struct{ name, expression string }{
	{"statement_timeout", `'30s'`},
	{"idle_in_transaction_session_timeout", `'10s'`},
	// Clients see an event as soon as its commit returns, so that must be durable, whatever the server's default.
	// Only remote_apply is stronger than on.
	{"synchronous_commit", `CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END`},
	// The busy tables swing between empty and large faster than they are
	// analysed, and a plan cached while one was empty would scan it whole.
	{"enable_seqscan", `'off'`},
	// Planning a commit afresh costs more than running it.
	{"plan_cache_mode", `'force_generic_plan'`},
	{"jit", `'off'`},
}

// settings is a statement that applies them all. Its first argument says whether they end with the transaction.
type settings struct {
	sql string
	// fromURL are its further arguments.
	fromURL []any
}

// takeSettings removes from the URL's parameters those that replace a default.
func takeSettings(params map[string]string) settings {
	var (
		s     settings
		calls []string
	)
	for _, setting := range defaults {
		expression := setting.expression
		if value, set := params[setting.name]; set {
			delete(params, setting.name)
			s.fromURL = append(s.fromURL, value)
			expression = fmt.Sprintf("$%d", 1+len(s.fromURL))
		}
		calls = append(calls, fmt.Sprintf("set_config('%s', %s, $1)", setting.name, expression))
	}
	s.sql = "SELECT " + strings.Join(calls, ", ")
	return s
}

func (s settings) args(forTransaction bool) []any { return append([]any{forTransaction}, s.fromURL...) }

// A session is what a connection reports of itself.
type session struct {
	// pooled says that the connection ends at a pooler, which may give each transaction to another session of Postgres.
	pooled   bool
	readOnly bool
	// synchronousCommit is the server's default, on a connection that has not been set up.
	synchronousCommit string
}

func inspect(ctx context.Context, conn *pgx.Conn) (session, error) {
	const sql = `SELECT pg_backend_pid(), current_setting('transaction_read_only')::bool, current_setting('synchronous_commit')`
	var (
		s   session
		pid uint32
	)
	err := conn.QueryRow(ctx, sql, pgx.QueryExecModeSimpleProtocol).Scan(&pid, &s.readOnly, &s.synchronousCommit)
	// A pooler makes up the process id that it gives a client.
	s.pooled = pid != conn.PgConn().PID()
	return s, err
}

const keepsSessionKey = "respool keeps session"

// KeepsSession reports whether a connection of the pool keeps its settings and its prepared statements.
func KeepsSession(conn *pgx.Conn) bool { return conn.PgConn().CustomData()[keepsSessionKey] != nil }

// setUp applies the settings to a new connection, if it would keep them. A pooler's mode cannot be
// seen from here, so behind any pooler they are sent with each statement instead.
func (p *Pool) setUp(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, max(p.config.ConnectTimeout, connectTimeout))
	defer cancel()
	s, err := inspect(ctx, conn)
	if err != nil {
		return err
	}
	if s.readOnly && s.pooled {
		if err := endIfStale(ctx, conn); err != nil {
			return err
		}
	}
	if s.readOnly {
		p.sawReadOnly.Store(true)
	}
	if s.pooled || !p.namesStatements {
		return nil
	}
	conn.PgConn().CustomData()[keepsSessionKey] = true
	_, err = conn.Exec(ctx, p.settings.sql, p.settings.args(false)...)
	return err
}

// LiftTimeout lets statements take any time on a connection outside the pool. Behind
// a pooler it does nothing, because the setting would pass to the pooler's other clients.
func LiftTimeout(ctx context.Context, conn *pgx.Conn) error {
	s, err := inspect(ctx, conn)
	if err != nil || s.pooled {
		return err
	}
	_, err = conn.Exec(ctx, `SET statement_timeout = 0`)
	return err
}
