package store

import (
	"strconv"
	"strings"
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

// ending gives the whole statement.
func (q *statement) ending(sql string) string { return string(q.sql) + " " + sql }
