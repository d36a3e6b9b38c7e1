package pool

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"respool/internal/budget"
)

// Query runs a statement as pgx does. An error also comes back through the rows.
func (p *Pool) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	endTurn, err := p.awaitTurn(ctx)
	if err != nil {
		return failedRows{err: err}, err
	}
	conn, err := p.Acquire(ctx)
	if err != nil {
		endTurn()
		return failedRows{err: err}, err
	}
	release := func() error {
		conn.Release()
		endTurn()
		return nil
	}
	return &finishingRows{Rows: p.QueryOn(ctx, conn.Conn(), sql, args...), finish: release}, nil
}

// awaitTurn keeps the queries of clients' requests, which are those with a budget.Claim, from taking every
// connection. A commit of a projector in the same process would otherwise queue behind all of them.
func (p *Pool) awaitTurn(ctx context.Context) (end func(), err error) {
	if budget.ClaimOf(ctx) == nil {
		return func() {}, nil
	}
	if err := p.forRequests.Acquire(ctx, 1); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoConnection, err)
	}
	return func() { p.forRequests.Release(1) }, nil
}

// QueryOn runs a statement on an acquired connection. Any error comes back through the rows.
func (p *Pool) QueryOn(ctx context.Context, conn *pgx.Conn, sql string, args ...any) pgx.Rows {
	if KeepsSession(conn) {
		rows, _ := conn.Query(ctx, sql, args...)
		return rows
	}
	// A batch is one transaction and one round trip. It commits after its last row, so only its Close knows the outcome.
	var batch pgx.Batch
	batch.Queue(p.settings.sql, p.settings.args(true)...)
	batch.Queue(sql, args...)
	results := conn.SendBatch(ctx, &batch)
	if _, err := results.Exec(); err != nil {
		_ = results.Close() // returns the same error
		return failedRows{err: err}
	}
	rows, _ := results.Query()
	return &finishingRows{Rows: rows, finish: results.Close}
}

// QueryRow runs a statement that returns one row or none.
func (p *Pool) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	rows, _ := p.Query(ctx, sql, args...)
	return firstRow{rows}
}

// Exec runs a statement and discards its rows.
func (p *Pool) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	rows, _ := p.Query(ctx, sql, args...)
	rows.Close()
	return rows.CommandTag(), rows.Err()
}

// finishingRows call finish once, when they are closed or have run out.
type finishingRows struct {
	pgx.Rows
	finish    func() error
	finishErr error
}

func (r *finishingRows) Next() bool {
	if r.finish != nil && r.Rows.Next() {
		return true
	}
	r.Close()
	return false
}

func (r *finishingRows) Close() {
	if r.finish == nil {
		return
	}
	r.Rows.Close()
	r.finishErr = r.finish()
	r.finish = nil
}

func (r *finishingRows) Err() error {
	if err := r.Rows.Err(); err != nil {
		return FromDriver(err)
	}
	return FromDriver(r.finishErr)
}

// failedRows are those of a statement that did not run. They have no row, so the methods that read one are never called.
type failedRows struct {
	pgx.Rows
	err error
}

func (r failedRows) Err() error                  { return FromDriver(r.err) }
func (failedRows) Next() bool                    { return false }
func (failedRows) Close()                        {}
func (failedRows) CommandTag() pgconn.CommandTag { return pgconn.CommandTag{} }

type firstRow struct{ rows pgx.Rows }

func (r firstRow) Scan(targets ...any) error {
	_, err := pgx.CollectOneRow(r.rows, func(row pgx.CollectableRow) (struct{}, error) { return struct{}{}, row.Scan(targets...) })
	return err
}
