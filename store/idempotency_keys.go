package store

import (
	"context"
	"time"
)

// An IdempotencyKey contains digests of a caller's key and of the body that came with it.
type IdempotencyKey struct{ Key, Body []byte }

// KeyedResponse returns the response that a key made, with the digest of its body, or ErrNotFound.
func (s *Store) KeyedResponse(ctx context.Context, key []byte) (id string, body []byte, err error) {
	err = s.pool.QueryRow(ctx, `SELECT response_id, body FROM idempotency_keys WHERE key = $1`, key).Scan(&id, &body)
	return id, body, notFound(err)
}

// ForgetKeys removes up to limit idempotency keys whose responses have ended and
// were made more than a day ago, and returns how many.
func (s *Store) ForgetKeys(ctx context.Context, limit int) (int, error) {
	tag, err := s.pool.Exec(ctx, `
		DELETE FROM idempotency_keys WHERE key IN (
			SELECT key FROM idempotency_keys k WHERE response_id < $1 AND NOT EXISTS (SELECT FROM live WHERE response_id = k.response_id)
			LIMIT $2 FOR UPDATE SKIP LOCKED
		)`, firstIDAt(time.Now().Add(-24*time.Hour)), limit)
	return int(tag.RowsAffected()), err
}
