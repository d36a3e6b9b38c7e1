package pool

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"respool/internal/outage"
)

// Postgres's error codes.
const (
	readOnlyTransaction = "25006"
	diskFull            = "53100"
	adminShutdown       = "57P01"
	// protocolViolation is the code of all of PgBouncer's own errors.
	protocolViolation = "08P01"
)

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// CauseOf returns why a statement failed. It returns outage.None if the state of Postgres does not explain the error.
func (p *Pool) CauseOf(err error) outage.Cause {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		cause := causeOfRefusal(refusal)
		if cause != outage.None {
			return cause
		}
	}
	_, ofConnect := errors.AsType[*pgconn.ConnectError](err)
	_, ofNetwork := errors.AsType[*net.OpError](err)
	timedOut := errors.Is(err, context.DeadlineExceeded) || pgconn.Timeout(err)
	switch {
	case errors.Is(err, pgconn.ErrReadOnlyConnection), errors.Is(err, pgconn.ErrStandbyConnection):
		return outage.ReadOnly
	case timedOut && !ofConnect && p.answering.Load():
		return outage.Slow
	case timedOut, ofConnect, ofNetwork, errors.Is(err, ErrNoConnection), errors.Is(err, pgconn.ErrConnClosed), isHangUp(err):
		return outage.NoPostgres
	}
	return outage.None
}

// isHangUp tells the driver's io.ErrUnexpectedEOF from that of a decoder, which means damaged data.
func isHangUp(err error) bool {
	_, ofDriver := errors.AsType[driverError](err)
	return ofDriver && (errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF))
}

// A driverError came from running a statement, and not from what was done with its result.
type driverError struct{ error }

func (e driverError) Unwrap() error { return e.error }

// FromDriver marks the error of a statement that was run on an acquired connection, for CauseOf.
func FromDriver(err error) error {
	if err == nil {
		return nil
	}
	return driverError{err}
}

func causeOfRefusal(refusal *pgconn.PgError) outage.Cause {
	switch refusal.Code {
	case readOnlyTransaction:
		return outage.ReadOnly
	case diskFull:
		return outage.DiskFull
	case "53300":
		return outage.TooManyConnections
	case "57014", "55P03", "40001", "40P01": // a timeout of a statement or a lock, or a conflict with another transaction
		return outage.Slow
	case "42P05", "26000": // a prepared statement is there already, or is missing
		return outage.PoolerMode
	case protocolViolation:
		if strings.Contains(refusal.Message, "no more connections") {
			return outage.TooManyConnections
		}
		if strings.Contains(refusal.Message, "query_wait_timeout") {
			return outage.Slow
		}
	}
	switch refusal.Code[:min(2, len(refusal.Code))] {
	case "53":
		return outage.OutOfResources
	case "08", "57":
		return outage.NoPostgres
	case "28":
		return outage.PostgresLogin
	}
	return outage.None
}

// WroteNothing reports whether a failed statement is certain to have had no effect.
func WroteNothing(err error) bool {
	if errors.Is(err, ErrNoConnection) {
		return true
	}
	// A session can be ended, and a pooler can lose its server, after the commit.
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.SeverityUnlocalized == "ERROR" && refusal.Code != protocolViolation
}

// DiskWasFullWithin reports whether Postgres has refused a write for lack of space in the last span of time.
func (p *Pool) DiskWasFullWithin(span time.Duration) bool {
	at := p.diskFullAt.Load()
	return at != nil && time.Since(*at) < span
}
