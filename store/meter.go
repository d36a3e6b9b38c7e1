package store

import (
	"context"
	"fmt"
	"slices"

	"respool/internal/budget"
	"respool/store/internal/codec"
)

// These are about how many bytes of memory a request takes for each unpacked byte that it reads.
const (
	// itemCost covers decoding items, and encoding them again as a prompt or a reply.
	itemCost = 8
	// responseCost covers decoding a response and encoding it again.
	responseCost = 4
	// eventCost covers the two steps of unpacking a sealed row.
	eventCost = 2
)

// maxUnaskedColumn is the largest column that Postgres sends before the reader has memory for it.
const maxUnaskedColumn = 256 << 10

// A meter charges the rows of one query to the budget.Claim of its context.
type meter struct {
	// claim is nil if the rows need no charging. before is the size that it had before the query.
	claim  *budget.Claim
	before int
	cost   int
	// bytes is the unpacked size of the rows so far.
	bytes int
	// measuring is set once a row could not be taken. The rest of the query then only adds up sizes.
	measuring bool
}

// metered runs a query whose result may be large. If the memory is free and no column is large, it calls read once.
// Otherwise that call only measures the result. metered then waits for the memory, with no connection
// in use, and calls read again. The error is budget.ErrBusy if the wait was too long.
func metered(ctx context.Context, cost int, read func(*meter) error) error {
	m := &meter{claim: budget.ClaimOf(ctx), cost: cost}
	if m.claim != nil {
		m.before = m.claim.Size()
	}
	if err := read(m); err != nil || !m.measuring {
		return err
	}
	m.claim.TryResize(m.before) // the rows that were taken are dropped
	if err := m.claim.Resize(ctx, m.before+m.bytes*cost); err != nil {
		return err
	}
	return read(&meter{})
}

// column returns the expression that selects a column. It selects the summary of one that may not be sent yet.
func (m *meter) column(name string) string { return m.columnUpTo(name, maxUnaskedColumn) }

func (m *meter) columnUpTo(name string, bytes int) string {
	if m.claim == nil {
		return name
	}
	return fmt.Sprintf(`CASE WHEN octet_length(%[1]s) > %d THEN %s ELSE %[1]s END`, name, bytes, codec.SummarySQL(name))
}

// take counts a row's columns, and reports whether they may be unpacked.
func (m *meter) take(columns ...[]byte) bool {
	size := 0
	for _, column := range columns {
		size += codec.UnpackedSize(column)
	}
	return m.takeSized(size, columns...)
}

// takeSized is take for columns whose unpacked size the caller has worked out.
func (m *meter) takeSized(size int, columns ...[]byte) bool {
	m.bytes += size
	if m.claim != nil && !m.measuring {
		m.measuring = slices.ContainsFunc(columns, codec.IsSummary) || !m.claim.TryResize(m.before+m.bytes*m.cost)
	}
	return !m.measuring
}
