package store

import (
	"context"

	"github.com/jackc/pgx/v5"

	"respool/store/internal/query"
)

// LandedWrites returns the ids of those responses whose log has a hot row at the place of their write. That row is
// the write's own if no other projector has held the partition since, and if the write did not end its response.
func (s *Store) LandedWrites(ctx context.Context, writes []Write) ([]string, error) {
	rows, _ := s.pool.Query(ctx, `
		SELECT response_id FROM unnest($1::text[], $2::int[], $3::int[]) AS w (response_id, first_sequence, first_delta)
		JOIN log_hot USING (response_id, first_sequence, first_delta) WHERE response_id = ANY($1)`,
		query.Column(writes, func(w Write) string { return w.ID }),
		query.Column(writes, func(w Write) int32 { return int32(w.FirstSequence) }),
		query.Column(writes, func(w Write) int32 { return int32(w.FirstDelta) }),
	) // the error comes back through rows
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
