package store

import (
	"context"

	"respool/events"
)

// A Worker is a worker's latest announcement.
type Worker struct {
	events.Announcement
	// SilentSeconds is its age. A healthy worker announces every two seconds.
	SilentSeconds float64 `json:"silent_seconds"`
}

// Workers lists those heard from in the last ten minutes, less any that left in good order.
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

// A Holding is the partitions of one projector. The nameless one has those
// that nobody holds.
type Holding struct {
	Projector  string `json:"projector"`
	Partitions []int  `json:"partitions"`
}

// Holdings lists who holds which partitions.
func (s *Store) Holdings(ctx context.Context) ([]Holding, error) {
	return collect[Holding](ctx, s, `
		SELECT CASE WHEN expires_at >= now() THEN owner ELSE '' END, array_agg(id ORDER BY id) FROM partitions GROUP BY 1 ORDER BY 1`)
}

// A Queue is one model's interactive or background responses that have not ended.
type Queue struct {
	Model      string `json:"model"`
	Background bool   `json:"background"`
	Waiting    int    `json:"waiting"`
	Running    int    `json:"running"`
	// OldestSeconds is the longest that any of them has been waiting.
	OldestSeconds float64 `json:"oldest_seconds"`
}

// Queues lists the queues that are not empty.
func (s *Store) Queues(ctx context.Context) ([]Queue, error) {
	return collect[Queue](ctx, s, `
		SELECT model, background, count(*) FILTER (WHERE NOT running), count(*) FILTER (WHERE running),
			coalesce(extract(epoch FROM now() - min(waiting_since) FILTER (WHERE NOT running)), 0)::float8
		FROM live GROUP BY 1, 2 ORDER BY 1, 2`)
}
