package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"respool/store/internal/query"
)

// LandedWrites returns the ids of those responses whose log has a hot row at the place of their write, which must not end
// its response. It leaves out a write whose lease is no longer current, because the row may then be another projector's.
func (s *Store) LandedWrites(ctx context.Context, writes []Write) ([]string, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT response_id FROM unnest($1::text[], $2::int[], $3::int[], $4::int[], $5::bigint[])
			AS w (response_id, first_sequence, first_delta, id, epoch)
		JOIN partitions USING (id, epoch)
		JOIN log_hot USING (response_id, first_sequence, first_delta) WHERE response_id = ANY($1)`,
		query.Column(writes, func(w Write) string { return w.ID }),
		query.Column(writes, func(w Write) int32 { return int32(w.FirstSequence) }),
		query.Column(writes, func(w Write) int32 { return int32(w.FirstDelta) }),
		query.Column(writes, func(w Write) int32 { return int32(w.Lease.Partition) }),
		query.Column(writes, func(w Write) int64 { return w.Lease.Epoch }),
	) // the error comes back through rows
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
