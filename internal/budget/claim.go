// Package budget divides a fixed amount of memory among requests.
//
// A Pool is a weighted semaphore with four additions that the library's lacks: a claim can
// grow, small claims never wait for large ones, tenants take turns, and a client that stalls
// is interrupted when others need its memory.
package budget

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
)

// MaxWait is how long Resize waits for memory.
const MaxWait = 5 * time.Second

// ErrBusy is for a claim that did not get its memory in time.
var ErrBusy = errors.New("the memory budget is in use")

// A Pool is memory for one stage of serving requests. It has a section for each range of sizes.
type Pool struct {
	// free is the size up to which a claim is not counted, and so takes no lock.
	free int
	// sections are in the order of their sizes.
	sections []*section
	// inTransit is the memory of the claims that have left one section, and wait for a larger one.
	inTransit *semaphore.Weighted
}

// A Share is the bytes that a pool keeps for claims of up to a size. The last share takes every larger claim too.
type Share struct{ Bytes, UpTo int }

// NewPool returns a pool with a section for each share. It does not count claims of up to free bytes.
func NewPool(free int, shares ...Share) *Pool {
	p := &Pool{free: free, inTransit: semaphore.NewWeighted(int64(shares[len(shares)-1].Bytes))}
	for _, share := range shares {
		p.sections = append(p.sections, &section{capacity: share.Bytes, upTo: share.UpTo})
	}
	return p
}

// sectionFor returns nil for a size that is not counted.
func (p *Pool) sectionFor(size int) *section {
	if size <= p.free {
		return nil
	}
	for _, s := range p.sections {
		if size <= s.upTo {
			return s
		}
	}
	return p.sections[len(p.sections)-1]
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

// Resize changes the claim's size. It returns ErrBusy if the memory is not free within MaxWait,
// or at once if too many claims have outgrown their sections and are waiting.
func (c *Claim) Resize(ctx context.Context, size int) error {
	if c.TryResize(size) {
		return nil
	}
	if c.pool == nil {
		return ErrBusy
	}
	next := c.nextSection(size)
	endTransit, ok := c.beginTransit(next)
	defer endTransit()
	if !ok {
		return ErrBusy
	}
	ctx, cancel := context.WithTimeoutCause(ctx, MaxWait, ErrBusy)
	defer cancel()
	return c.awaitSection(ctx, next, size)
}

// Await is Resize for work that is too far along to be refused. It waits until ctx ends.
func (c *Claim) Await(ctx context.Context, size int) error {
	if c.TryResize(size) {
		return nil
	}
	if c.pool == nil {
		return ErrBusy
	}
	next := c.nextSection(size)
	endTransit, _ := c.beginTransit(next) // otherwise it waits in the section that it has
	defer endTransit()
	return c.awaitSection(ctx, next, size)
}

// beginTransit takes a claim out of its section if it is to wait for another, because small claims must not wait for
// one that is queued among the large. The claim's memory is still in use, so ok is false if the pool has too much in transit.
func (c *Claim) beginTransit(next *section) (end func(), ok bool) {
	if c.section == nil || c.section == next {
		return func() {}, true
	}
	size := int64(c.size)
	if !c.pool.inTransit.TryAcquire(size) {
		return func() {}, false
	}
	c.moveTo(nil, c.size)
	return func() { c.pool.inTransit.Release(size) }, true
}

func (c *Claim) awaitSection(ctx context.Context, next *section, size int) error {
	if err := next.await(ctx, c, size); err != nil {
		return err
	}
	c.moveTo(next, size)
	return nil
}

// Release returns all of the claim's memory. The claim can be used again.
func (c *Claim) Release() { c.moveTo(nil, 0) }

// nextSection returns the section for a new size. A claim never moves to a section for
// smaller ones, so shrinking never waits, and two sections never wait for each other.
func (c *Claim) nextSection(size int) *section {
	next := c.pool.sectionFor(size)
	if next != nil && slices.Index(c.pool.sections, next) < slices.Index(c.pool.sections, c.section) {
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
