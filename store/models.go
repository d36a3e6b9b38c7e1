package store

import (
	"context"
	"time"

	"respool/events"
)

// modelRetention is how long a model stays known after its last worker has gone.
const modelRetention = 24 * time.Hour

// A KnownModel is a model that some worker has announced.
type KnownModel struct {
	events.Model
	CreatedAt time.Time
}

// Models lists the known models, the most recently announced first.
func (s *Store) Models(ctx context.Context) ([]KnownModel, error) {
	var (
		models    []KnownModel
		body      []byte
		createdAt time.Time
	)
	err := s.each(ctx, `SELECT model, created_at FROM models WHERE seen_at > now() - $1::interval ORDER BY seen_at DESC, name`,
		[]any{modelRetention}, []any{&body, &createdAt}, func() error {
			models = append(models, KnownModel{CreatedAt: createdAt})
			return events.Decode(body, &models[len(models)-1].Model)
		})
	return models, err
}
