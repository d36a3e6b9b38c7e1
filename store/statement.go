package store

import (
	"context"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
)

// A statement gathers the steps of one WITH query. Postgres sets up every step
// each time it runs, rows or no rows, so the busiest writes name only those that they need.
type statement struct {
	sql  []byte
	args []any
}

// step adds a named query, whose parameters count from $1.
func (q *statement) step(name, sql string, args ...any) {
	if len(q.sql) == 0 {
		q.sql = append(make([]byte, 0, 2048), "WITH "...)
	} else {
		q.sql = append(q.sql, ", "...)
	}
	q.sql = append(append(q.sql, name...), " AS ("...)
	for found := true; found; {
		var text string
		text, sql, found = strings.Cut(sql, "$")
		if q.sql = append(q.sql, text...); found {
			rest := strings.TrimLeft(sql, "0123456789")
			number, _ := strconv.Atoi(sql[:len(sql)-len(rest)]) // a bare $ is Postgres's to refuse
			q.sql, sql = strconv.AppendInt(append(q.sql, '$'), int64(len(q.args)+number), 10), rest
		}
	}
	q.sql, q.args = append(q.sql, ')'), append(q.args, args...)
}

var argumentBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, 64<<10)) }}

// run ends the statement with a query for one row, and scans that. It encodes the
// arguments itself, because pgx grows a new buffer for them every time, which
// under load is a sixth of all that the process allocates.
func (s *Store) run(ctx context.Context, q *statement, query string, targets ...any) error {
	conn, err := s.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	sql, types := string(q.sql)+" "+query, conn.Conn().TypeMap()
	prepared, err := conn.Conn().Prepare(ctx, sql, sql) // once for each connection
	if err != nil {
		return err
	}
	buffer := argumentBuffers.Get().(*[]byte)
	defer argumentBuffers.Put(buffer)
	*buffer = (*buffer)[:0]
	values, formats := make([][]byte, len(q.args)), make([]int16, len(q.args))
	for i, arg := range q.args {
		formats[i] = types.FormatCodeForOID(prepared.ParamOIDs[i])
		longer, err := types.Encode(prepared.ParamOIDs[i], formats[i], arg, *buffer)
		if err != nil {
			return err
		}
		if longer != nil { // nil is NULL
			values[i], *buffer = longer[len(*buffer):], longer
		}
	}
	rows := pgx.RowsFromResultReader(types, conn.Conn().PgConn().ExecPrepared(ctx, prepared.Name, values, formats, nil))
	_, err = pgx.ForEachRow(rows, targets, func() error { return nil })
	return err
}
