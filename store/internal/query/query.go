// Package query runs the store's two busiest statements, the accept and the commit.
//
// Each is one WITH query of many steps. Postgres sets up every step each time it
// runs the query, whether or not the step has rows. So the SQL is a template, and
// each run includes only the steps that it needs.
package query

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"text/template"

	"github.com/jackc/pgx/v5"

	"respool/store/internal/pool"
)

// Args are the values of a statement's @names.
type Args map[string]any

// Column returns one field of every row, as an array argument for unnest.
func Column[Row, Field any](rows []Row, field func(Row) Field) []Field {
	column := make([]Field, len(rows))
	for i, row := range rows {
		column[i] = field(row)
	}
	return column
}

// A Template is SQL with @named arguments, and with optional steps in the syntax of
// text/template. Steps is a struct with one boolean for each {{if}}.
type Template[Steps comparable] struct {
	source *template.Template

	mu        sync.Mutex
	assembled map[Steps]*Statement
}

// A Statement is a template as Postgres gets it, for one choice of steps.
type Statement struct {
	SQL string
	// Names are the arguments that $1, $2 and so on stand for.
	Names []string
}

// MustParse parses a template that is built into the program. It panics on bad template syntax.
func MustParse[Steps comparable](name, sql string) *Template[Steps] {
	return &Template[Steps]{
		source:    template.Must(template.New(name).Parse(sql)),
		assembled: map[Steps]*Statement{},
	}
}

// Statement returns the statement with these steps. Only the first call for a choice of steps
// assembles it. That call also checks that args has all the names that those steps use, and no others.
func (t *Template[Steps]) Statement(steps Steps, args Args) (*Statement, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if statement, ok := t.assembled[steps]; ok {
		return statement, nil
	}
	statement, err := t.assemble(steps, args)
	if err != nil {
		return nil, fmt.Errorf("assemble %s: %w", t.source.Name(), err)
	}
	t.assembled[steps] = statement
	return statement, nil
}

func (t *Template[Steps]) assemble(steps Steps, args Args) (*Statement, error) {
	var named strings.Builder
	if err := t.source.Execute(&named, steps); err != nil {
		return nil, err
	}
	// pgx replaces each @name with a $n, and returns the values in that order.
	// With each name as its own value, what it returns is the order of the names.
	names := pgx.StrictNamedArgs{}
	for name := range args {
		names[name] = name
	}
	sql, ordered, err := names.RewriteQuery(context.Background(), nil, named.String(), nil)
	if err != nil {
		return nil, err
	}
	statement := &Statement{SQL: sql}
	for _, name := range ordered {
		statement.Names = append(statement.Names, name.(string))
	}
	return statement, nil
}

// Run runs the statement with these steps. If that returns a row, Run scans it into targets.
// It may delete large arguments from args, so that their memory is free while they are sent.
func (t *Template[Steps]) Run(ctx context.Context, connections *pool.Pool, steps Steps, args Args, targets ...any) error {
	statement, err := t.Statement(steps, args)
	if err != nil {
		return err
	}
	conn, err := connections.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	if pool.KeepsSession(conn.Conn()) {
		return pool.FromDriver(statement.run(ctx, conn.Conn(), args, targets))
	}
	values := Column(statement.Names, func(name string) any { return args[name] })
	_, err = pgx.ForEachRow(connections.QueryOn(ctx, conn.Conn(), statement.SQL, values...), targets, func() error { return nil })
	return err
}

var argumentBuffers = sync.Pool{New: func() any { return new(make([]byte, 0, 64<<10)) }}

// largestBuffer is the most bytes that a reused buffer, or one array in it, may have.
const largestBuffer = 4 << 20

func recycle(buffer *[]byte) {
	if cap(*buffer) <= largestBuffer {
		argumentBuffers.Put(buffer)
	}
}

// byteArraySize returns the size of a bytea[] argument in Postgres's binary format, or zero for any other argument.
func byteArraySize(argument any) int {
	const headerBytes, lengthBytes = 20, 4
	array, isArray := argument.([][]byte)
	if !isArray {
		return 0
	}
	size := headerBytes
	for _, element := range array {
		size += lengthBytes + len(element)
	}
	return size
}

// run does what conn.Query would, but has pgx encode the arguments into a reused buffer.
// conn.Query grows a new buffer every time, which under load is a sixth of all that the process allocates.
func (s *Statement) run(ctx context.Context, conn *pgx.Conn, args Args, targets []any) error {
	prepared, err := conn.Prepare(ctx, s.SQL, s.SQL) // a round trip only the first time on each connection
	if err != nil {
		return err
	}
	buffer := argumentBuffers.Get().(*[]byte)
	defer recycle(buffer)
	*buffer = (*buffer)[:0]

	types := conn.TypeMap()
	values := make([][]byte, len(s.Names))
	formats := make([]int16, len(s.Names))
	for i, name := range s.Names {
		oid := prepared.ParamOIDs[i]
		formats[i] = types.FormatCodeForOID(oid)
		if size := byteArraySize(args[name]); size > largestBuffer {
			// The shared buffer would be copied as it grows, and the arguments before this one would keep each older copy alive.
			CollectIfLarge(size)
			values[i], err = types.Encode(oid, formats[i], args[name], make([]byte, 0, size))
			if err != nil {
				return fmt.Errorf("encode @%s: %w", name, err)
			}
			delete(args, name)
			continue
		}
		extended, err := types.Encode(oid, formats[i], args[name], *buffer)
		if err != nil {
			return fmt.Errorf("encode @%s: %w", name, err)
		}
		if extended == nil {
			continue // NULL
		}
		values[i] = extended[len(*buffer):]
		*buffer = extended
	}

	room := roomFor(values)
	CollectIfLarge(int(room))
	conn.PgConn().Frontend().Send(room)
	// Otherwise the collector's next goal would be set by a heap that had these copies.
	defer CollectIfLarge(int(room))

	result := conn.PgConn().ExecPrepared(ctx, prepared.Name, values, formats, nil)
	_, err = pgx.ForEachRow(pgx.RowsFromResultReader(types, result), targets, func() error { return nil })
	return err
}
