// Package store contains all of respool's SQL. It knows nothing of HTTP or NATS.
//
// Every write is one statement. A process that freezes therefore keeps no lock
// that its successor would wait for.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"respool/store/internal/query"
)

// ErrNotFound is for a response that does not exist, or is hidden.
var ErrNotFound = errors.New("no such response")

// A Store is a pool of connections to one database.
type Store struct {
	pool    *pgxpool.Pool
	accepts acceptQueue

	acceptSQL *query.Template[acceptSteps]
	commitSQL *query.Template[commitSteps]
}

// sessionDefaults apply unless the connection string sets them.
var sessionDefaults = map[string]string{
	"application_name":                    "respool",
	"statement_timeout":                   "30s",
	"idle_in_transaction_session_timeout": "10s",
	// Clients see an event as soon as its commit returns, so that must be durable, whatever the server's default.
	"synchronous_commit": "on",
	// The busy tables swing between empty and large faster than they are
	// analysed, and a plan cached while one was empty would scan it whole.
	"enable_seqscan": "off",
	// Planning a commit afresh costs more than running it.
	"plan_cache_mode": "force_generic_plan",
	"jit":             "off",
}

// Open connects to Postgres.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the database URL: %w", err)
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 12
	}
	for name, value := range sessionDefaults {
		if _, set := config.ConnConfig.RuntimeParams[name]; !set {
			config.ConnConfig.RuntimeParams[name] = value
		}
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	s := &Store{
		pool:      pool,
		acceptSQL: query.MustParse[acceptSteps]("accept.sql", acceptSource),
		commitSQL: query.MustParse[commitSteps]("commit.sql", commitSource),
	}
	s.accepts.commit = s.acceptBatch
	return s, nil
}

// Close waits for queries in flight and closes the pool.
func (s *Store) Close() { s.pool.Close() }

// Ping reports whether Postgres answers.
func (s *Store) Ping(ctx context.Context) error { return s.pool.Ping(ctx) }

// An sqlError has one of Postgres's error codes.
type sqlError interface {
	error
	SQLState() string
}

// IsBadData reports whether Postgres refused what was written, so that writing
// it again would not help.
func IsBadData(err error) bool {
	refusal, ok := errors.AsType[sqlError](err)
	if !ok {
		return false
	}
	// Data exceptions, broken constraints, exceeded limits, and a trigger's RAISE.
	class := refusal.SQLState()[:2]
	return class == "22" || class == "23" || class == "54" || class == "P0"
}

// collect runs a query and scans each row into the fields of T, in order.
func collect[T any](ctx context.Context, s *Store, sql string, args ...any) ([]T, error) {
	rows, _ := s.pool.Query(ctx, sql, args...) // the error comes back through rows
	return pgx.CollectRows(rows, pgx.RowToStructByPos[T])
}

// each runs a query, and calls visit after scanning each row into targets.
func (s *Store) each(ctx context.Context, sql string, args, targets []any, visit func() error) error {
	rows, _ := s.pool.Query(ctx, sql, args...) // the error comes back through rows
	_, err := pgx.ForEachRow(rows, targets, visit)
	return err
}

func (s *Store) exec(ctx context.Context, sql string, args ...any) error {
	_, err := s.pool.Exec(ctx, sql, args...)
	return err
}

// notFound turns the error for a missing row into ErrNotFound.
func notFound(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

// asBytes returns texts as an argument of type bytea[].
func asBytes(texts []string) [][]byte {
	list := make([][]byte, len(texts))
	for i, text := range texts {
		list[i] = []byte(text)
	}
	return list
}
