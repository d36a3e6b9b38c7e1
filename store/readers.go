package store

import (
	"context"
	"time"
)

// NoteReaders makes Concerns report, for a span of time, that the responses have readers. It is for an API that cannot say so over NATS.
func (s *Store) NoteReaders(ctx context.Context, ids []string, span time.Duration) error {
	return s.exec(ctx, `
		UPDATE live SET read_until = now() + $2 WHERE response_id IN (
			SELECT response_id FROM live WHERE response_id = ANY($1) FOR NO KEY UPDATE SKIP LOCKED
		)`, ids, span)
}
