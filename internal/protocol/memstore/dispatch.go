package memstore

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"respool/events"
	"respool/internal/foldversion"
	"respool/internal/schedule"
	"respool/store"
)

// DispatchSettings names the projector that has been up for longest. The model has no tenants' weights.
func (s *Store) DispatchSettings(context.Context) (store.DispatchSettings, error) {
	var chosen string
	for _, name := range slices.Sorted(maps.Keys(s.projectors)) {
		p := s.projectors[name]
		canDispatch := p.newestFold > foldversion.First && !p.expiresAt.Before(s.now())
		if canDispatch && (chosen == "" || p.startedAt.Before(s.projectors[chosen].startedAt)) {
			chosen = name
		}
	}
	return store.DispatchSettings{Dispatcher: chosen}, nil
}

func waitedLonger(a, b store.Waiting) int {
	return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.ResponseID, b.ResponseID))
}

func (s *Store) waiting() []store.Waiting {
	var rows []store.Waiting
	for _, r := range s.live {
		if !r.live.running {
			rows = append(rows, store.Waiting{Since: r.live.waitingSince, ResponseID: r.id, Attempt: r.live.attempt})
		}
	}
	slices.SortFunc(rows, waitedLonger)
	return rows
}

// WaitingAfter lists the waiting responses, from the one that has waited longest.
func (s *Store) WaitingAfter(_ context.Context, after store.Waiting, limit int) ([]store.Waiting, error) {
	rows := slices.DeleteFunc(s.waiting(), func(row store.Waiting) bool { return waitedLonger(row, after) <= 0 })
	return rows[:min(limit, len(rows))], nil
}

// NewestWaiting lists the waiting responses, from the one that began to wait last.
func (s *Store) NewestWaiting(_ context.Context, limit int) ([]store.Waiting, error) {
	rows := s.waiting()
	slices.Reverse(rows)
	return rows[:min(limit, len(rows))], nil
}

// Tickets returns those of the responses that have not ended and have no cancel ordered.
func (s *Store) Tickets(_ context.Context, ids []string) ([]schedule.Ticket, error) {
	var tickets []schedule.Ticket
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		r := s.responses[id]
		if r == nil || r.live == nil || r.live.cancel != "" {
			continue
		}
		tickets = append(tickets, schedule.Ticket{
			Job: events.Job{
				ResponseID: id, Attempt: r.live.attempt, Partition: r.partition, Model: r.request.Model, Background: r.request.Background,
			},
			Tenant: r.tenant, AcceptedAt: r.createdAt, Demand: r.live.demand, Retry: r.live.retry, Running: r.live.running,
		})
	}
	return tickets, nil
}
