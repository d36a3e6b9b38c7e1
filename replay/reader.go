package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"respool/events"
	"respool/internal/budget"
	"respool/internal/wait"
)

const (
	retryAfter = 250 * time.Millisecond
	// outageLimit is how long a reader keeps retrying a store that fails.
	outageLimit = time.Minute
)

// ErrGone is for a log whose events are no longer there to be read.
var ErrGone = errors.New("the response's log is gone")

// A Reader is one client's cursor in a log. It is for one goroutine, and uses
// no database connection while it waits.
type Reader struct {
	hub      *Hub
	follower *follower
	wake     wait.Signal
	// cursor is the next sequence number to return. It is written under follower.mu.
	cursor       int
	started      bool
	finished     bool
	failingSince time.Time
}

// Close detaches the reader.
func (r *Reader) Close() { r.hub.detach(r) }

// Rewind moves the reader back to the first event. Unlike Hub.Open, it works on a response that has been hidden since.
func (r *Reader) Rewind() {
	r.follower.mu.Lock()
	defer r.follower.mu.Unlock()
	r.cursor, r.finished = 0, false
}

// Next returns the next events, in order, and io.EOF after the terminal one. It
// returns none if idle fires first; idle may be nil.
func (r *Reader) Next(ctx context.Context, idle <-chan time.Time) ([]events.Event, error) {
	if !r.started {
		r.started = true
		r.hub.noteReading(r.follower)
	}
	for !r.finished {
		list, behind, err := r.fromRing()
		var retry <-chan time.Time
		if behind {
			list, err = r.fromStore(ctx)
			if list == nil && err == nil {
				retry = time.After(retryAfter)
			}
		}
		if len(list) > 0 {
			r.finished = list[len(list)-1].Type.Terminal()
			return list, nil
		}
		if err != nil {
			return nil, err
		}
		select {
		case <-r.wake:
		case <-retry:
		case <-idle:
			return nil, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, io.EOF
}

// fromRing returns the events in memory from the cursor on. behind says that the ring does not reach back to the cursor.
func (r *Reader) fromRing() (list []events.Event, behind bool, err error) {
	f := r.follower
	f.mu.Lock()
	defer f.mu.Unlock()
	switch waiting := f.next - r.cursor; {
	case waiting > len(f.ring):
		return nil, true, nil
	case waiting > 0:
		r.cursor = f.next
		return f.ring[len(f.ring)-waiting:], false, nil
	case f.ended:
		return nil, false, io.EOF
	case f.gone:
		return nil, false, ErrGone
	}
	return nil, false, nil
}

// fromStore reads a page of events. It returns no events and no error if
// the store failed or no memory was free, and it is worth trying again.
func (r *Reader) fromStore(ctx context.Context) ([]events.Event, error) {
	f := r.follower
	list, err := r.readPage(ctx)
	if errors.Is(err, budget.ErrBusy) {
		return nil, nil
	}
	if err != nil {
		if r.failingSince.IsZero() {
			r.failingSince = time.Now()
		}
		if time.Since(r.failingSince) < outageLimit {
			return nil, nil
		}
		return nil, err
	}
	r.failingSince = time.Time{}
	if len(list) == 0 {
		return nil, ErrGone
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	r.cursor += len(list)
	return list, nil
}

// readPage reads the events at the cursor. Only a large page is charged to the budget.Claim of ctx.
func (r *Reader) readPage(ctx context.Context) ([]events.Event, error) {
	h, id := r.hub, r.follower.id
	// Readers at the same cursor share one query, which must outlive any one of them. It has an empty claim, so it refuses a large page.
	page, err, _ := h.pages.Do(fmt.Sprint(id, "/", r.cursor), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), queryTimeout)
		defer cancel()
		return h.store.Events(budget.WithClaim(ctx, new(budget.Claim)), id, r.cursor)
	})
	if !errors.Is(err, budget.ErrBusy) {
		return page.([]events.Event), err
	}
	ctx, cancel := context.WithTimeout(ctx, budget.MaxWait+queryTimeout)
	defer cancel()
	list, err := h.store.Events(ctx, id, r.cursor)
	if claim := budget.ClaimOf(ctx); err != nil && claim != nil {
		claim.Release()
	}
	return list, err
}
