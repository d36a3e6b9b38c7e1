package memstore

import (
	"context"
	"slices"
	"strings"
	"time"

	"respool/events"
)

// DueJobs returns the oldest jobs that should be published again, and makes each due again later.
func (s *Store) DueJobs(_ context.Context, partitions []int, limit int) ([]events.Job, error) {
	now := s.now()
	due := slices.DeleteFunc(s.waitingIn(partitions), func(r *response) bool { return r.live.dueAt.After(now) })
	slices.SortFunc(due, func(a, b *response) int { return strings.Compare(a.id, b.id) })
	var jobs []events.Job
	for _, r := range due[:min(limit, len(due))] {
		waited := now.Sub(r.live.waitingSince)
		r.live.dueAt = now.Add(min(max(waited, 2*time.Second), 30*time.Second))
		jobs = append(jobs, events.Job{
			ResponseID: r.id, Attempt: r.live.attempt, Partition: r.partition, Model: r.request.Model, Background: r.request.Background,
		})
	}
	return jobs, nil
}

// MakeDue makes every waiting job of the partitions due at once.
func (s *Store) MakeDue(_ context.Context, partitions []int) error {
	for _, r := range s.waitingIn(partitions) {
		r.live.dueAt = s.now()
	}
	return nil
}

func (s *Store) waitingIn(partitions []int) []*response {
	var waiting []*response
	for _, r := range s.live {
		if !r.live.running && slices.Contains(partitions, r.partition) {
			waiting = append(waiting, r)
		}
	}
	return waiting
}
