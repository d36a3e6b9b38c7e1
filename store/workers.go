package store

import (
	"context"
	"slices"

	"respool/events"
)

// A Worker is a worker's latest announcement.
type Worker struct {
	events.Announcement
	// SilentSeconds is its age. A healthy worker announces every two seconds.
	SilentSeconds float64 `json:"silent_seconds"`
}

// Workers lists those heard from in the last ten minutes, except those that announced that they were leaving.
func (s *Store) Workers(ctx context.Context) ([]Worker, error) {
	var (
		workers = []Worker{}
		body    []byte
		silent  float64
	)
	err := s.each(ctx, `
		SELECT announcement, extract(epoch FROM now() - seen_at)::float8 FROM workers
		WHERE seen_at > now() - interval '10 minutes' ORDER BY name`, nil, []any{&body, &silent}, func() error {
		workers = append(workers, Worker{SilentSeconds: silent})
		return events.Decode(body, &workers[len(workers)-1].Announcement)
	})
	return workers, err
}

// variantsOf returns the models of each of a worker's engines.
func variantsOf(a *events.Announcement) []events.Model {
	if len(a.Variants) > 0 {
		return a.Variants
	}
	return a.Models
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
		names = append(names, model.Name)
		bodies = append(bodies, events.Encode(model))
	}
	var variants [][]byte
	for _, model := range variantsOf(a) {
		variants = append(variants, events.Encode(model))
	}
	// An engine that is down announces no models, so its variants are kept for a while.
	allEnginesUp := !slices.ContainsFunc(a.Engines, func(e events.EngineState) bool { return len(e.Models) == 0 })
	// The steps on model_variants join worker, so that the worker's row is locked first, as it is when the worker leaves.
	return s.exec(ctx, `
		WITH worker AS (
			INSERT INTO workers (name, announcement) VALUES ($3, $4)
			ON CONFLICT (name) DO UPDATE SET announcement = excluded.announcement, seen_at = now()
			RETURNING name
		), variants AS (
			INSERT INTO model_variants (worker, digest, model)
			SELECT DISTINCT worker.name, sha256(model), model FROM worker, unnest($5::bytea[]) AS model
			ON CONFLICT (worker, digest) DO UPDATE SET seen_at = now()
		), replaced_variants AS (
			DELETE FROM model_variants v USING worker
			WHERE v.worker = worker.name AND v.model <> ALL(coalesce($5, '{}')) AND ($6 OR v.seen_at < now() - interval '10 minutes')
		), forgotten AS (
			DELETE FROM workers WHERE name IN (
				SELECT name FROM workers WHERE name <> $3 AND seen_at < now() - interval '10 minutes' FOR UPDATE SKIP LOCKED
			)
		)
		INSERT INTO models (name, model) SELECT * FROM unnest($1::text[], $2::bytea[]) ORDER BY 1
		ON CONFLICT (name) DO UPDATE SET model = excluded.model, seen_at = now()`,
		names, bodies, a.Worker, events.Encode(a), variants, allEnginesUp)
}
