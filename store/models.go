package store

import (
	"context"
	"time"

	"respool/events"
)

// modelMemory is how long a model stays known after its last worker has gone.
const modelMemory = 24 * time.Hour

// A KnownModel is a model that some worker has announced.
type KnownModel struct {
	events.Model
	CreatedAt time.Time
}

// RememberWorker records a worker and its models, or that it has left.
func (s *Store) RememberWorker(ctx context.Context, a *events.Announcement) error {
	if a.Leaving {
		return s.exec(ctx, `DELETE FROM workers WHERE name = $1`, a.Worker)
	}
	var (
		names  []string
		bodies [][]byte
	)
	for _, model := range a.Models {
		names, bodies = append(names, model.Name), append(bodies, events.Encode(model))
	}
	return s.exec(ctx, `
		WITH worker AS (
			INSERT INTO workers (name, announcement) VALUES ($3, $4)
			ON CONFLICT (name) DO UPDATE SET announcement = excluded.announcement, seen_at = now()
		), forgotten AS (
			DELETE FROM workers WHERE name IN (
				SELECT name FROM workers WHERE name <> $3 AND seen_at < now() - interval '10 minutes' FOR UPDATE SKIP LOCKED
			)
		)
		INSERT INTO models (name, model) SELECT * FROM unnest($1::text[], $2::bytea[]) ORDER BY 1
		ON CONFLICT (name) DO UPDATE SET model = excluded.model, seen_at = now()`, names, bodies, a.Worker, events.Encode(a))
}

// Models lists the known models, the most recently announced first.
func (s *Store) Models(ctx context.Context) ([]KnownModel, error) {
	var (
		models    []KnownModel
		body      []byte
		createdAt time.Time
	)
	err := s.each(ctx, `SELECT model, created_at FROM models WHERE seen_at > now() - $1::interval ORDER BY seen_at DESC, name`,
		[]any{modelMemory}, []any{&body, &createdAt}, func() error {
			models = append(models, KnownModel{CreatedAt: createdAt})
			return events.Decode(body, &models[len(models)-1].Model)
		})
	return models, err
}
