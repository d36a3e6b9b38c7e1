package replay

import (
	"sync"

	"respool/events"
	"respool/internal/bus"
	"respool/store"
)

// ringBytes bounds what a follower keeps for its slowest reader.
const ringBytes = 1 << 20

// A follower tracks how many events one log has, and keeps the newest in memory.
type follower struct {
	id           string
	subscription bus.Subscription

	mu      sync.Mutex
	readers map[*Reader]struct{}
	// next is how many events are known to be committed.
	next int
	// ring is the last of those events, and bytes is the size of their data. No
	// element is ever overwritten, so readers may keep slices of it.
	ring  []events.Event
	bytes int
	ended bool
	// gone is set once the log has been erased.
	gone bool
	// cancelWhenUnread is set if the projector cancels the response when it has had no reader for a while.
	cancelWhenUnread bool
	// beingRead is set once a reader has asked for events. A request that only creates a background response asks for none.
	beingRead bool
	// heard is set by each publication, and cleared by each poll.
	heard bool
	// missed is set when a poll finds events that were not heard of, and cleared by each publication.
	missed bool
}

// receive takes in a publication. It says that all events before first are committed too.
func (f *follower) receive(first int, list []events.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heard, f.missed = true, false
	f.skipTo(first)
	for _, event := range list {
		if event.Sequence != f.next {
			continue // it is known already
		}
		f.ring = append(f.ring, event)
		f.next++
		f.bytes += len(event.Data)
		f.ended = f.ended || event.Type.Terminal()
	}
	f.trimRing()
	f.wakeReaders()
}

// trimRing drops the events that every reader has had, and then the oldest until
// the ring fits in ringBytes. A reader that needs those reads them from the store.
func (f *follower) trimRing() {
	slowest := f.next
	for r := range f.readers {
		slowest = min(slowest, r.cursor)
	}
	for len(f.ring) > 0 && (f.ring[0].Sequence < slowest || f.bytes > ringBytes) {
		f.bytes -= len(f.ring[0].Data)
		f.ring = f.ring[1:]
	}
}

// advance takes in what the store says of the log.
func (f *follower) advance(head store.Head) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cancelWhenUnread = head.Watched
	if head.Events > f.next || head.Ended && !f.ended {
		f.skipTo(head.Events)
		f.ended = head.Ended
		f.wakeReaders()
	}
}

// notePoll is advance for a follower that has been silent.
func (f *follower) notePoll(head store.Head) {
	f.mu.Lock()
	f.missed = f.missed || head.Events > f.next
	f.mu.Unlock()
	f.advance(head)
}

// skipTo passes over a gap, which readers then fill from the store.
func (f *follower) skipTo(sequence int) {
	if sequence > f.next {
		f.next, f.ring, f.bytes = sequence, nil, 0
	}
}

// markGone records that the log has been erased.
func (f *follower) markGone() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gone = true
	f.wakeReaders()
}

// needsNotices reports whether the projectors must be told that the response has readers:
// so that they do not cancel it or, if it runs in the background, do not pause it.
func (f *follower) needsNotices() bool { return (f.cancelWhenUnread || f.beingRead) && !f.ended }

// markRead records that a reader has asked for events, and reports whether the response needed no notices until then.
func (f *follower) markRead() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	needed := f.needsNotices()
	f.beingRead = true
	return f.needsNotices() && !needed
}

func (f *follower) wakeReaders() {
	for r := range f.readers {
		r.wake.Notify()
	}
}
