package gateway

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"respool/events"
	"respool/internal/bus"
)

const (
	// depthAge is how long a count of the queues serves while they have room.
	depthAge = time.Second
	// fullAge is how long it serves once it shows one to be full.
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

// Admit makes room for some responses in their lane, or refuses with a 429.
func (g *Gateway) Admit(ctx context.Context, request *events.Request, count int) error {
	q, lane := &g.queue, bus.Lane{Model: request.Model, Background: request.Background}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	q.mu.Lock()
	defer q.mu.Unlock()
	// A call with more choices than the queue holds gets in when that is empty.
	full := func() bool { return q.counted[lane]+q.admitted[lane]+min(count, g.MaxQueue) > g.MaxQueue }
	if age := time.Since(q.countedAt); age > depthAge || full() && (age > fullAge || q.admitted[lane] > 0) {
		queues, err := g.Store.Queues(ctx)
		if err != nil {
			return fmt.Errorf("count the queue: %w", err)
		}
		q.counted, q.admitted, q.countedAt = map[bus.Lane]int{}, map[bus.Lane]int{}, time.Now()
		for _, row := range queues {
			q.counted[bus.Lane{Model: row.Model, Background: row.Background}] = row.Waiting
		}
	}
	if full() {
		return &events.Problem{
			Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded",
			Message: fmt.Sprintf("The queue for model %q is full, with %d responses waiting.", request.Model, q.counted[lane]),
		}
	}
	q.admitted[lane] += count
	return nil
}
