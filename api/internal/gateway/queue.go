package gateway

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"respool/events"
	"respool/internal/bus"
	"respool/store"
)

const (
	// depthAge is how long a count of the queues is used while they have room.
	depthAge = time.Second
	// fullAge is how long a count is used once it shows a queue to be full.
	fullAge = 100 * time.Millisecond
)

// A queue estimates each lane's depth: the last count, and all that this
// process has admitted since. Other replicas' admissions show at the next count.
type queue struct {
	mu        sync.Mutex
	counted   map[bus.Lane]int
	admitted  map[bus.Lane]int
	countedAt time.Time
}

// Admit makes room for count responses in their lane, or refuses with a 429.
func (g *Gateway) Admit(ctx context.Context, r *events.Request, count int) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	lane := bus.Lane{Model: r.Model, Background: r.Background}
	// A call with more choices than the limit needs the whole queue, so it is admitted when that is empty.
	needed := min(count, g.MaxQueue)
	q := &g.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	isFull := func() bool { return q.counted[lane]+q.admitted[lane]+needed > g.MaxQueue }
	age := time.Since(q.countedAt)
	// Responses admitted since the count may have started already, so only a recent count can justify a refusal.
	tooOldToRefuse := age > fullAge || q.admitted[lane] > 0
	if age > depthAge || isFull() && tooOldToRefuse {
		if err := q.recount(ctx, g.Store); err != nil {
			return err
		}
	}
	if isFull() {
		return &events.Problem{
			Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded",
			Message: fmt.Sprintf("The queue for model %q is full, with %d responses waiting.", r.Model, q.counted[lane]),
		}
	}
	q.admitted[lane] += count
	return nil
}

// recount reads every lane's depth from the store. The caller has locked q.mu.
func (q *queue) recount(ctx context.Context, s *store.Store) error {
	rows, err := s.Queues(ctx)
	if err != nil {
		return fmt.Errorf("count the queue: %w", err)
	}
	q.counted = map[bus.Lane]int{}
	for _, row := range rows {
		q.counted[bus.Lane{Model: row.Model, Background: row.Background}] = row.Waiting
	}
	q.admitted = map[bus.Lane]int{}
	q.countedAt = time.Now()
	return nil
}
