package chaos

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"respool/internal/testkit"
	"respool/internal/wait"
)

const (
	// maxClients bounds the backlog that an outage can build.
	maxClients = 128
	// overdueAfter is how long a client may wait before the faults and the arrivals stop for its sake.
	overdueAfter = 20 * time.Second
)

// slotsPerEngine lets one engine just carry the steady load, whose responses take about 1.5 s.
func slotsPerEngine() int { return 2 * *rate }

// A load is clients that arrive at a steady rate, and those that faults add.
type load struct {
	fleet *fleet
	// One client that fails ends the rest, so that a stuck fleet is reported once.
	ctx   context.Context
	abort context.CancelFunc
	// enough takes the count of clients at which no more arrive.
	enough  chan int
	running sync.WaitGroup
	// overdue counts the clients that have been waiting for overdueAfter.
	overdue atomic.Int64
	// steady belongs to the goroutine that starts those clients, and added to the test's.
	steady, added []*client
}

func startLoad(f *fleet) *load {
	l := &load{fleet: f, enough: make(chan int, 1)}
	l.ctx, l.abort = context.WithCancel(f.t.Context())
	f.t.Cleanup(l.running.Wait)
	f.t.Cleanup(l.abort)
	l.running.Go(l.arriveSteadily)
	return l
}

func (l *load) arriveSteadily() {
	places := make(chan struct{}, maxClients)
	limit := math.MaxInt
	for len(l.steady) < limit && wait.For(l.ctx, time.Second/time.Duration(*rate)) {
		if l.overdue.Load() > 0 {
			continue
		}
		select {
		case limit = <-l.enough:
			continue
		case places <- struct{}{}:
		}
		c := newClient(l.fleet.apis(), l.fleet.tools, uint64(len(l.steady)))
		l.steady = append(l.steady, c)
		l.running.Go(func() {
			l.run(c)
			<-places
		})
	}
}

// add starts further clients at once. Each draws a request as the steady ones do, which change then edits.
func (l *load) add(count int, change func(*request)) {
	const firstKey = 1 << 32 // beyond those of the steady clients
	for range count {
		c := newClient(l.fleet.apis(), l.fleet.tools, firstKey+uint64(len(l.added)))
		change(&c.request)
		l.added = append(l.added, c)
		l.running.Go(func() { l.run(c) })
	}
}

func (l *load) run(c *client) {
	ctx, cancel := context.WithTimeout(l.ctx, testkit.WaitTimeout+10**lease)
	defer cancel()
	l.running.Go(func() {
		if wait.For(ctx, overdueAfter) {
			l.overdue.Add(1)
			<-ctx.Done()
			l.overdue.Add(-1)
		}
	})
	err := c.run(ctx)
	if err != nil && l.ctx.Err() == nil {
		l.fleet.t.Error(err)
		l.abort()
	}
}

// awaitCatchUp waits until no client is overdue. Faults, or a slow machine, can leave the fleet
// less than the steady load needs, and flex work would then rightly wait for minutes.
func (l *load) awaitCatchUp() {
	testkit.Until(l.fleet.t, "the fleet has caught up with its backlog", func() bool { return l.overdue.Load() == 0 })
}

// finish lets clients arrive until there have been this many, and waits for them all.
func (l *load) finish(atLeast int) []*client {
	l.enough <- atLeast - len(l.added)
	l.running.Wait()
	return slices.Concat(l.steady, l.added)
}
