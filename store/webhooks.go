package store

import (
	"context"
	"time"

	"respool/events"
)

// A Webhook is the news of one response's end, on its way to an endpoint.
type Webhook struct {
	ResponseID string
	Endpoint   string
	Status     events.Status
	CreatedAt  time.Time
	// Tries includes the one for which it was claimed.
	Tries int
}

type webhookColumns struct{ ids, endpoints, statuses []string }

func (c *webhookColumns) add(e *End) {
	if e.Webhook != nil {
		push(&c.ids, e.Response.ID)
		push(&c.endpoints, *e.Webhook)
		push(&c.statuses, string(e.Response.Status))
	}
}

func (c *webhookColumns) write(q *statement) {
	if c.ids != nil {
		q.step("webhooks", `
			INSERT INTO webhook_outbox (response_id, endpoint, status) SELECT * FROM unnest($1::text[], $2::text[], $3::text[]) WHERE `+fenced+`
			ON CONFLICT DO NOTHING`, c.ids, c.endpoints, c.statuses)
	}
}

// ClaimWebhooks gives each endpoint's due webhooks, up to its limit, and keeps
// them from other callers for the time of the lease.
func (s *Store) ClaimWebhooks(ctx context.Context, endpoints []string, limits []int, lease time.Duration) ([]Webhook, error) {
	return collect[Webhook](ctx, s, `
		UPDATE webhook_outbox SET due_at = now() + $3, tries = tries + 1 WHERE response_id = ANY(ARRAY(
			SELECT response_id FROM unnest($1::text[], $2::int[]) AS e (name, room), LATERAL (
				SELECT response_id FROM webhook_outbox WHERE endpoint = e.name AND due_at <= now() ORDER BY due_at LIMIT e.room FOR UPDATE SKIP LOCKED
			) due
		)) RETURNING response_id, endpoint, status, created_at, tries`, endpoints, limits, lease)
}

// PutOffWebhook sets the time of the next try.
func (s *Store) PutOffWebhook(ctx context.Context, responseID string, delay time.Duration) error {
	return s.exec(ctx, `UPDATE webhook_outbox SET due_at = now() + $2 WHERE response_id = $1`, responseID, delay)
}

// DropWebhook removes one that has been delivered or given up.
func (s *Store) DropWebhook(ctx context.Context, responseID string) error {
	return s.exec(ctx, `DELETE FROM webhook_outbox WHERE response_id = $1`, responseID)
}

// ForgetWebhooks removes up to limit webhooks that no projector has tried for a
// week, as when their URL was taken away, and reports how many.
func (s *Store) ForgetWebhooks(ctx context.Context, limit int) (int, error) {
	const week = 7 * 24 * time.Hour
	tag, err := s.pool.Exec(ctx, `
		DELETE FROM webhook_outbox WHERE response_id IN (
			SELECT response_id FROM webhook_outbox WHERE response_id < $1 AND due_at < now() - $2::interval LIMIT $3 FOR UPDATE SKIP LOCKED
		)`, firstIDAt(time.Now().Add(-week)), week, limit)
	return int(tag.RowsAffected()), err
}
