package pool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"

	"respool/internal/outage"
)

func TestEachErrorHasItsCauseAndOnlyARefusalLeavesNoDoubt(t *testing.T) {
	refusal := func(severity, code, message string) error {
		return FromDriver(&pgconn.PgError{SeverityUnlocalized: severity, Code: code, Message: message})
	}
	unsent := func(err error) error { return fmt.Errorf("%w: %w", ErrNoConnection, err) }
	var p Pool
	p.answering.Store(true)
	for _, c := range []struct {
		err          error
		cause        outage.Cause
		wroteNothing bool
	}{
		{refusal("ERROR", "25006", ""), outage.ReadOnly, true},
		{refusal("ERROR", "53200", ""), outage.OutOfResources, true},
		{refusal("ERROR", "26000", ""), outage.PoolerMode, true},
		{refusal("ERROR", "42703", ""), outage.None, true},
		{refusal("FATAL", "57P01", ""), outage.NoPostgres, false},
		{refusal("ERROR", "08P01", "server conn crashed?"), outage.NoPostgres, false},
		{unsent(refusal("FATAL", "08P01", "no more connections allowed (max_client_conn)")), outage.TooManyConnections, true},
		{unsent(refusal("FATAL", "28P01", "")), outage.PostgresLogin, true},
		{unsent(pgconn.ErrReadOnlyConnection), outage.ReadOnly, true},
		{unsent(context.DeadlineExceeded), outage.Slow, true},
		{context.DeadlineExceeded, outage.Slow, false},
		{FromDriver(io.ErrUnexpectedEOF), outage.NoPostgres, false},
		{fmt.Errorf("decode a row: %w", io.ErrUnexpectedEOF), outage.None, false},
		{errors.New("a bug"), outage.None, false},
	} {
		assert.Equal(t, c.cause, p.CauseOf(c.err), c.err)
		assert.Equal(t, c.wroteNothing, WroteNothing(c.err), c.err)
	}
	p.answering.Store(false)
	assert.Equal(t, outage.NoPostgres, p.CauseOf(context.DeadlineExceeded))
}
