package budget

import (
	"context"
	"slices"
	"sync"
	"time"
)

// checkEvery is how often a waiting claim looks for clients that have stalled.
const checkEvery = 100 * time.Millisecond

// A lane is a number of bytes, and a queue of the claims that wait for some.
type lane struct {
	capacity int

	mu      sync.Mutex
	used    int
	granted map[*Claim]int
	// waiting is in the order of arrival.
	waiting []*waiter
	// lastServed numbers each tenant's latest grant from the queue. It is cleared when the queue is empty.
	lastServed map[string]int
	served     int
	// checked is when the lane last looked for clients that have stalled.
	checked time.Time
}

type waiter struct {
	claim *Claim
	// has is what the claim has of the lane already, and size is what it wants in all.
	has, size int
	since     time.Time
	// ready is closed when the size has been granted.
	ready chan struct{}
}

func (l *lane) tryResize(c *Claim, size int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	size = min(size, l.capacity)
	grows := size > l.granted[c]
	if grows && (len(l.waiting) > 0 || l.shortfall(c, size) > 0) {
		return false
	}
	l.grant(c, size)
	l.serveQueue()
	return true
}

func (l *lane) await(ctx context.Context, c *Claim, size int) error {
	w := &waiter{claim: c, size: min(size, l.capacity), since: time.Now(), ready: make(chan struct{})}
	l.mu.Lock()
	w.has = l.granted[c]
	l.waiting = append(l.waiting, w)
	l.serveQueue()
	l.mu.Unlock()

	check := time.NewTicker(checkEvery)
	defer check.Stop()
	for {
		select {
		case <-w.ready:
			return nil
		case <-check.C:
			l.makeRoom()
		case <-ctx.Done():
			if l.leaveQueue(w) {
				return context.Cause(ctx)
			}
			return nil
		}
	}
}

// leaveQueue returns false if the waiter has been granted its size already.
func (l *lane) leaveQueue(w *waiter) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	at := slices.Index(l.waiting, w)
	if at < 0 {
		return false
	}
	l.waiting = slices.Delete(l.waiting, at, at+1)
	l.serveQueue()
	return true
}

func (l *lane) release(c *Claim) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.used -= l.granted[c]
	delete(l.granted, c)
	l.serveQueue()
}

// shortfall returns how many bytes the lane lacks to give a claim this size.
func (l *lane) shortfall(c *Claim, size int) int { return l.used - l.granted[c] + size - l.capacity }

func (l *lane) grant(c *Claim, size int) {
	if l.granted == nil {
		l.granted, l.lastServed = map[*Claim]int{}, map[string]int{}
	}
	l.used += size - l.granted[c]
	l.granted[c] = size
}

// serveQueue grants waiters their sizes, until the next one does not fit.
func (l *lane) serveQueue() {
	for len(l.waiting) > 0 {
		w := l.next()
		if l.shortfall(w.claim, w.size) > 0 && !l.deadlocked() {
			return
		}
		l.grant(w.claim, w.size)
		l.served++
		l.lastServed[w.claim.client.Tenant] = l.served
		l.waiting = slices.DeleteFunc(l.waiting, func(other *waiter) bool { return other == w })
		close(w.ready)
	}
	clear(l.lastServed)
}

// next returns the waiter whose turn it is. A claim that has memory already goes first, so that it
// can finish and return it. Otherwise it is the oldest waiter of the tenant that was served longest ago.
func (l *lane) next() *waiter {
	best := l.waiting[0]
	for _, w := range l.waiting {
		if w.has > 0 {
			return w
		}
		tenant, bestTenant := w.claim.client.Tenant, best.claim.client.Tenant
		if tenant != bestTenant && l.lastServed[tenant] < l.lastServed[bestTenant] {
			best = w
		}
	}
	return best
}

// deadlocked reports whether every claim that has memory is waiting for more. One of them may then exceed the capacity.
func (l *lane) deadlocked() bool {
	waitingWith := 0
	for _, w := range l.waiting {
		waitingWith += w.has
	}
	return waitingWith == l.used
}

// makeRoom interrupts clients that keep memory for too long, until there will be room for the next waiter.
// Every waiter calls it, so it returns at once if another has just done so.
func (l *lane) makeRoom() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting) == 0 || time.Since(l.checked) < checkEvery/2 {
		return
	}
	l.checked = time.Now()
	w := l.next()
	needed := l.shortfall(w.claim, w.size)
	byTenant := map[string]int{}
	for c, size := range l.granted {
		if c.client.Interrupted() {
			needed -= size
		} else {
			byTenant[c.client.Tenant] += size
		}
	}
	for c, size := range l.granted {
		client := c.client
		lag, transferring := client.lag()
		if needed <= 0 || !transferring || client.Interrupted() {
			continue
		}
		// A tenant keeps its only transfer, however large that is.
		tenantBytes := byTenant[client.Tenant]
		overShare := client.Tenant != w.claim.client.Tenant && tenantBytes > l.capacity/2 && tenantBytes > size
		if lag > maxLag || overShare && time.Since(w.since) > maxLag {
			client.interrupt()
			needed -= size
			byTenant[client.Tenant] -= size
		}
	}
}
