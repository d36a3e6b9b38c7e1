package budget

import (
	"context"
	"slices"
	"sync"
	"time"
)

// checkEvery is how often a waiting claim looks for clients that have stalled.
const checkEvery = 100 * time.Millisecond

// A section is a number of bytes, and a queue of the claims that wait for some.
type section struct {
	capacity int
	// upTo is the largest size that is meant for this section.
	upTo int

	mu      sync.Mutex
	used    int
	granted map[*Claim]int
	// waiting is in the order of arrival.
	waiting []*waiter
	// lastServed numbers each tenant's latest grant from the queue. It is cleared when the queue is empty.
	lastServed map[string]int
	served     int
	// checked is when the section last looked for clients that have stalled.
	checked time.Time
}

type waiter struct {
	claim *Claim
	// has is what the claim has of the section already, and size is what it wants in all.
	has, size int
	since     time.Time
	// ready is closed when the size has been granted.
	ready chan struct{}
}

func (s *section) tryResize(c *Claim, size int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	size = min(size, s.capacity)
	grows := size > s.granted[c]
	if grows && (len(s.waiting) > 0 || s.shortfall(c, size) > 0) {
		return false
	}
	s.grant(c, size)
	s.serveQueue()
	return true
}

func (s *section) await(ctx context.Context, c *Claim, size int) error {
	w := &waiter{claim: c, size: min(size, s.capacity), since: time.Now(), ready: make(chan struct{})}
	s.mu.Lock()
	w.has = s.granted[c]
	s.waiting = append(s.waiting, w)
	s.serveQueue()
	s.mu.Unlock()

	check := time.NewTicker(checkEvery)
	defer check.Stop()
	for {
		select {
		case <-w.ready:
			return nil
		case <-check.C:
			s.makeRoom()
		case <-ctx.Done():
			if s.leaveQueue(w) {
				return context.Cause(ctx)
			}
			return nil
		}
	}
}

// leaveQueue returns false if the waiter has been granted its size already.
func (s *section) leaveQueue(w *waiter) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.Index(s.waiting, w)
	if at < 0 {
		return false
	}
	s.waiting = slices.Delete(s.waiting, at, at+1)
	s.serveQueue()
	return true
}

func (s *section) release(c *Claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used -= s.granted[c]
	delete(s.granted, c)
	s.serveQueue()
}

// shortfall returns how many bytes the section lacks to give a claim this size.
func (s *section) shortfall(c *Claim, size int) int { return s.used - s.granted[c] + size - s.capacity }

func (s *section) grant(c *Claim, size int) {
	if s.granted == nil {
		s.granted, s.lastServed = map[*Claim]int{}, map[string]int{}
	}
	s.used += size - s.granted[c]
	s.granted[c] = size
}

// serveQueue grants waiters their sizes, until the next one does not fit.
func (s *section) serveQueue() {
	for len(s.waiting) > 0 {
		w := s.next()
		if s.shortfall(w.claim, w.size) > 0 && !s.deadlocked() {
			return
		}
		s.grant(w.claim, w.size)
		s.served++
		s.lastServed[w.claim.client.Tenant] = s.served
		s.waiting = slices.DeleteFunc(s.waiting, func(other *waiter) bool { return other == w })
		close(w.ready)
	}
	clear(s.lastServed)
}

// next returns the waiter whose turn it is. A claim that has memory already goes first, so that it
// can finish and return it. Otherwise it is the oldest waiter of the tenant that was served longest ago.
func (s *section) next() *waiter {
	best := s.waiting[0]
	for _, w := range s.waiting {
		if w.has > 0 {
			return w
		}
		tenant, bestTenant := w.claim.client.Tenant, best.claim.client.Tenant
		if tenant != bestTenant && s.lastServed[tenant] < s.lastServed[bestTenant] {
			best = w
		}
	}
	return best
}

// deadlocked reports whether every claim that has memory is waiting for more. One of them may then exceed the capacity.
func (s *section) deadlocked() bool {
	waitingWith := 0
	for _, w := range s.waiting {
		waitingWith += w.has
	}
	return waitingWith == s.used
}

// makeRoom interrupts clients that keep memory for too long, until there will be room for the next waiter.
// Every waiter calls it, so it returns at once if another has just done so.
func (s *section) makeRoom() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 || time.Since(s.checked) < checkEvery/2 {
		return
	}
	s.checked = time.Now()
	w := s.next()
	needed := s.shortfall(w.claim, w.size)
	byTenant := map[string]int{}
	for c, size := range s.granted {
		if c.client.Interrupted() {
			needed -= size
		} else {
			byTenant[c.client.Tenant] += size
		}
	}
	for c, size := range s.granted {
		client := c.client
		lag, transferring := client.lag()
		if needed <= 0 || !transferring || client.Interrupted() {
			continue
		}
		// A tenant keeps its only transfer, however large that is.
		tenantBytes := byTenant[client.Tenant]
		overShare := client.Tenant != w.claim.client.Tenant && tenantBytes > s.capacity/2 && tenantBytes > size
		if lag > maxLag || overShare && time.Since(w.since) > maxLag {
			client.interrupt()
			needed -= size
			byTenant[client.Tenant] -= size
		}
	}
}
