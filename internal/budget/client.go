package budget

import (
	"sync"
	"sync/atomic"
	"time"
)

// While others wait for its memory, a client may fall maxLag behind a pace of minBytesPerSecond.
const (
	minBytesPerSecond = 1 << 20
	maxLag            = 2 * time.Second
)

// A Client is the other end of one request's connection.
type Client struct {
	Tenant string
	// Interrupt makes the transfer that is under way fail. It must not block. It is called only while the client has a claim.
	Interrupt func()

	interrupted atomic.Bool

	mu sync.Mutex
	// transferSince is zero unless a read or a write is waiting for the client.
	transferSince time.Time
	// behind is how far the finished transfers have fallen behind the least pace.
	behind time.Duration
}

// BeginTransfer notes that a read or a write is about to wait for the client.
func (c *Client) BeginTransfer() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.transferSince = time.Now()
}

// EndTransfer notes how many bytes the read or the write has moved.
func (c *Client) EndTransfer(bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	allowed := time.Duration(bytes) * time.Second / minBytesPerSecond
	c.behind = max(0, c.behind+time.Since(c.transferSince)-allowed)
	c.transferSince = time.Time{}
}

// Interrupted reports whether the client has been told to give way.
func (c *Client) Interrupted() bool { return c.interrupted.Load() }

// interrupt does nothing if the transfer has ended meanwhile, so that whoever ends a transfer can rely on Interrupted.
func (c *Client) interrupt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.transferSince.IsZero() {
		c.interrupted.Store(true)
		c.Interrupt()
	}
}

// lag returns how far the client is behind the least pace, if a transfer is waiting for it.
func (c *Client) lag() (lag time.Duration, transferring bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.transferSince.IsZero() {
		return 0, false
	}
	return c.behind + time.Since(c.transferSince), true
}
