// Package replay reads a response's log from a cursor and follows it live. It
// knows no dialect.
//
// All readers of a response share one follower, which keeps the events that the
// projector has published and some reader still needs. A reader that is behind
// the follower, for whatever reason, reads from the store until it has caught up.
package replay

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/wait"
	"respool/store"
)

const (
	pollEvery    = time.Second
	queryTimeout = 10 * time.Second
	// noticeSize is the most ids in one notice, so that it fits in a NATS message.
	noticeSize = 1000
)

// A Hub has one process's followers, one for each response that is being read.
type Hub struct {
	store *store.Store
	bus   *bus.Bus
	log   *slog.Logger
	pages singleflight.Group

	mu        sync.Mutex
	followers map[string]*follower
	// left are the responses with cancelWhenUnread whose last reader closed since the last notice. The
	// next notice still names them, so that even a short visit counts as a reader.
	left []string
}

// NewHub makes a hub, which needs Run to recover from lost publications.
func NewHub(s *store.Store, b *bus.Bus, log *slog.Logger) *Hub {
	return &Hub{store: s, bus: b, log: log, followers: map[string]*follower{}}
}

// Begin reads a response that was just accepted, from its first event. cancelWhenUnread
// says that the response is cancelled unless the projector hears that it has readers.
func (h *Hub) Begin(id string, created events.Event, cancelWhenUnread bool) *Reader {
	r := h.attach(id, 0)
	r.follower.advance(store.Head{Watched: cancelWhenUnread})
	r.follower.receive(0, []events.Event{created})
	return r
}

// Open reads a response from a sequence number on, and says how far its log has
// come. A hidden response, or another tenant's, is store.ErrNotFound.
func (h *Hub) Open(ctx context.Context, tenant, id string, from int) (*Reader, store.Head, error) {
	// Subscribe first, so that no commit falls between the head and the first publication.
	r := h.attach(id, from)
	heads, err := h.store.Heads(ctx, []string{id})
	if err == nil && (len(heads) == 0 || heads[0].Hidden || heads[0].Tenant != tenant) {
		err = store.ErrNotFound
	}
	if err != nil {
		r.Close()
		return nil, store.Head{}, err
	}
	r.follower.advance(heads[0])
	return r, heads[0], nil
}

func (h *Hub) attach(id string, from int) *Reader {
	h.mu.Lock()
	defer h.mu.Unlock()
	f := h.followers[id]
	if f == nil {
		f = &follower{id: id, readers: map[*Reader]struct{}{}, heard: true}
		f.subscription = h.bus.FollowEvents(id, f.receive)
		h.followers[id] = f
	}
	r := &Reader{hub: h, follower: f, cursor: from, wake: wait.NewSignal()}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readers[r] = struct{}{}
	return r
}

func (h *Hub) detach(r *Reader) {
	f := r.follower
	h.mu.Lock()
	defer h.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, attached := f.readers[r]; !attached {
		return
	}
	delete(f.readers, r)
	if len(f.readers) > 0 {
		return
	}
	f.subscription.Cancel()
	delete(h.followers, f.id)
	if f.cancelWhenUnread && !f.ended {
		h.left = append(h.left, f.id)
	}
}

// Run tells the projectors which responses have readers, and polls for those
// that have been silent, until ctx ends.
func (h *Hub) Run(ctx context.Context) error {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { h.storePresenceWhileBusIsDown(ctx) })
	loops.Go(func() {
		for wait.For(ctx, wait.UntilNextTick(events.NoticeEvery)) {
			h.notify()
		}
	})
	for wait.For(ctx, wait.UntilNextTick(pollEvery)) {
		if err := h.poll(ctx); err != nil && ctx.Err() == nil {
			h.log.Warn("could not poll for events", "error", err)
		}
	}
	return nil
}

// visit calls see with each follower locked.
func (h *Hub) visit(see func(*follower)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.followers {
		f.mu.Lock()
		see(f)
		f.mu.Unlock()
	}
}

// notify tells the projectors which responses have readers.
func (h *Hub) notify() {
	var attached [store.Partitions][]string
	add := func(id string) {
		partition := store.PartitionOf(id)
		attached[partition] = append(attached[partition], id)
	}
	h.visit(func(f *follower) {
		if f.needsNotices() {
			add(f.id)
		}
	})
	h.mu.Lock()
	for _, id := range h.left {
		add(id)
	}
	h.left = nil
	h.mu.Unlock()
	for partition, ids := range attached {
		for some := range slices.Chunk(ids, noticeSize) {
			h.bus.Notify(partition, events.Notice{Attached: some})
		}
	}
}

// noteReading tells the projectors of a background response's first reader at once, because the response could be paused at any moment.
func (h *Hub) noteReading(f *follower) {
	isNews := f.markRead()
	if isNews {
		h.bus.Notify(store.PartitionOf(f.id), events.Notice{Attached: []string{f.id}})
	}
}

// poll asks the store, in one query, about every follower that has had no publication
// since the last poll: if a log's last publication is lost, no later one shows the gap.
// It also postpones the erasure of the hidden responses among them.
func (h *Hub) poll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	var ids []string
	silent := map[string]*follower{}
	h.visit(func(f *follower) {
		if !f.heard {
			ids = append(ids, f.id)
			silent[f.id] = f
		}
		f.heard = false
	})
	if len(ids) == 0 {
		return nil
	}
	heads, err := h.store.Heads(ctx, ids)
	if err != nil {
		return err
	}
	var hidden []string
	for _, head := range heads {
		silent[head.ID].notePoll(head)
		delete(silent, head.ID)
		if head.Hidden {
			hidden = append(hidden, head.ID)
		}
	}
	// The store has no head for those that remain.
	for _, f := range silent {
		f.markGone()
	}
	if len(hidden) == 0 {
		return nil
	}
	return h.store.PostponeErasure(ctx, hidden)
}
