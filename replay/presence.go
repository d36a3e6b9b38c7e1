package replay

import (
	"context"
	"time"

	"respool/internal/wait"
)

const (
	checkBusEvery = 500 * time.Millisecond
	// storedPresence outlasts two checks of the bus that each time out.
	storedPresence = 3 * time.Second
)

// storePresenceWhileBusIsDown keeps connected clients from being cancelled as absent. They still get their events, from the poll.
func (h *Hub) storePresenceWhileBusIsDown(ctx context.Context) {
	for wait.For(ctx, wait.UntilNextTick(checkBusEvery)) {
		if err := h.storePresence(ctx); err != nil && ctx.Err() == nil {
			h.log.Warn("could not record which responses have readers", "error", err)
		}
	}
}

func (h *Hub) storePresence(ctx context.Context) error {
	var (
		ids    []string
		missed bool
	)
	h.visit(func(f *follower) {
		if f.cancelWhenUnread && !f.ended {
			ids = append(ids, f.id)
			missed = missed || f.missed
		}
	})
	// A round trip also finds a link that has failed silently. Only missed events
	// show a server that answers, and is cut off from the projectors' servers.
	if len(ids) == 0 || !missed && h.bus.Ping() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return h.store.NoteReaders(ctx, ids, storedPresence)
}
