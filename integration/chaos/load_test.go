package chaos

import (
	"context"
	"math"
	"sync"
	"time"

	"respool/internal/testkit"
	"respool/internal/wait"
)

// maxClients bounds the backlog that an outage can build.
const maxClients = 128

// A load is clients that arrive at a steady rate.
type load struct {
	// enough takes the count of clients at which no more arrive.
	enough  chan int
	running sync.WaitGroup
	clients []*client
}

func startLoad(f *fleet) *load {
	l := &load{enough: make(chan int, 1)}
	// One client that fails ends the rest, so that a stuck fleet is reported once.
	ctx, abort := context.WithCancel(f.t.Context())
	f.t.Cleanup(l.running.Wait)
	places := make(chan struct{}, maxClients)
	l.running.Go(func() {
		limit := math.MaxInt
		for len(l.clients) < limit && wait.For(ctx, time.Second/time.Duration(*rate)) {
			select {
			case limit = <-l.enough:
				continue
			case places <- struct{}{}:
			}
			c := newClient(f.apis(), uint64(len(l.clients)))
			l.clients = append(l.clients, c)
			l.running.Go(func() {
				defer func() { <-places }()
				clientCtx, cancel := context.WithTimeout(ctx, testkit.WaitTimeout+10**lease)
				defer cancel()
				err := c.run(clientCtx)
				if err != nil && ctx.Err() == nil {
					f.t.Error(err)
					abort()
				}
			})
		}
	})
	f.t.Cleanup(abort)
	return l
}

// finish lets clients arrive until there have been this many, and waits for them all.
func (l *load) finish(atLeast int) []*client {
	l.enough <- atLeast
	l.running.Wait()
	return l.clients
}
