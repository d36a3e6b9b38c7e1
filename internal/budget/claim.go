// Package budget divides a fixed amount of memory among requests.
//
// A Pool is a weighted semaphore with four additions that the library's lacks: a claim can
// grow, small claims never wait for large ones, tenants take turns, and a client that stalls
// is interrupted when others need its memory.
package budget

import (
	"context"
	"errors"
	"time"
)

// MaxWait is how long Resize waits for memory.
const MaxWait = 5 * time.Second

// ErrBusy is for a claim that did not get its memory in time.
var ErrBusy = errors.New("the memory budget is in use")

// A Pool is memory for one stage of serving requests. It has a section for small claims and one for large claims.
type Pool struct {
	// free is the size up to which a claim is not counted, and so takes no lock.
	free         int
	small, large section
}

// smallPerSection is how many of the largest small claims fit in their section.
const smallPerSection = 8

// NewPool returns a pool whose sections have these sizes, in bytes. It does not count claims of up to free bytes.
func NewPool(free, small, large int) *Pool {
	return &Pool{free: free, small: section{capacity: small}, large: section{capacity: large}}
}

// sectionFor returns nil for a size that is not counted.
func (p *Pool) sectionFor(size int) *section {
	switch {
	case size <= p.free:
		return nil
	case size <= p.small.capacity/smallPerSection:
		return &p.small
	}
	return &p.large
}

// Claim returns an empty claim, which its client must release.
func (p *Pool) Claim(client *Client) Claim { return Claim{pool: p, client: client} }

// A Claim is the memory that one request has from one pool. It is for one goroutine at a time, and
// must not be copied once it has a size. A claim larger than its section is granted when it has the section to itself.
//
// The zero Claim has no pool, and refuses every size at once.
type Claim struct {
	pool   *Pool
	client *Client
	size   int
	// section is where the claim is counted, or nil.
	section *section
}

// Size returns the bytes that the claim has.
func (c *Claim) Size() int { return c.size }

// TryResize changes the claim's size if that takes no waiting, and reports whether it did.
func (c *Claim) TryResize(size int) bool {
	if c.pool == nil {
		return false
	}
	next := c.nextSection(size)
	if next != nil && !next.tryResize(c, size) {
		return false
	}
	c.moveTo(next, size)
	return true
}

// Resize changes the claim's size. It returns ErrBusy if the memory is not free within MaxWait.
func (c *Claim) Resize(ctx context.Context, size int) error {
	if c.TryResize(size) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, MaxWait, ErrBusy)
	defer cancel()
	return c.Await(ctx, size)
}

// Await is Resize for work that is too far along to be refused. It waits until ctx ends.
func (c *Claim) Await(ctx context.Context, size int) error {
	if c.pool == nil {
		return ErrBusy
	}
	if c.TryResize(size) {
		return nil
	}
	next := c.nextSection(size)
	if next != c.section {
		// Small claims must not wait for one that is queued among the large.
		c.moveTo(nil, c.size)
	}
	if err := next.await(ctx, c, size); err != nil {
		return err
	}
	c.moveTo(next, size)
	return nil
}

// Release returns all of the claim's memory. The claim can be used again.
func (c *Claim) Release() { c.moveTo(nil, 0) }

// nextSection returns the section for a new size. A claim that shrinks stays in its section, so that shrinking never waits.
func (c *Claim) nextSection(size int) *section {
	next := c.pool.sectionFor(size)
	if next != nil && c.section != nil && size <= c.size {
		return c.section
	}
	return next
}

// moveTo records a size that the section next has granted, and leaves any other section.
func (c *Claim) moveTo(next *section, size int) {
	if c.section != nil && c.section != next {
		c.section.release(c)
	}
	c.section, c.size = next, size
}

type claimKey struct{}

// WithClaim returns a context whose reads of stored data are charged to a claim.
func WithClaim(ctx context.Context, c *Claim) context.Context {
	return context.WithValue(ctx, claimKey{}, c)
}

// ClaimOf returns a context's claim, or nil if its reads are not limited.
func ClaimOf(ctx context.Context) *Claim {
	c, _ := ctx.Value(claimKey{}).(*Claim)
	return c
}
