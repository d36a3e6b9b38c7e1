package replay

import (
	"sync"

	"respool/events"
	"respool/internal/bus"
	"respool/store"
)

// ringBytes bounds what a follower keeps for its slowest reader.
const ringBytes = 1 << 20

// A follower knows how far one log has come, and holds its newest events.
type follower struct {
	id           string
	subscription bus.Subscription

	mu      sync.Mutex
	readers map[*Reader]struct{}
	// next is how many events are known to be committed. The ring holds the last
	// of them, and is only ever appended to, so readers may keep slices of it.
	next  int
	ring  []events.Event
	bytes int
	ended bool
	// gone is set once the log has been erased.
	gone    bool
	watched bool
	// heard is set by an announcement, and cleared by each poll.
	heard bool
}

func (f *follower) receive(first int, list []events.Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heard = true
	f.skipTo(first)
	for _, event := range list {
		if event.Sequence == f.next {
			f.ring, f.next, f.bytes = append(f.ring, event), f.next+1, f.bytes+len(event.Data)
			f.ended = f.ended || event.Type.Terminal()
		}
	}
	slowest := f.next
	for r := range f.readers {
		slowest = min(slowest, r.cursor)
	}
	for len(f.ring) > 0 && (f.ring[0].Sequence < slowest || f.bytes > ringBytes) {
		f.ring, f.bytes = f.ring[1:], f.bytes-len(f.ring[0].Data)
	}
	f.wakeReaders()
}

// advance takes in what the store says of the log.
func (f *follower) advance(head store.Head) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.watched = head.Watched
	if head.Events > f.next || head.Ended && !f.ended {
		f.skipTo(head.Events)
		f.ended = head.Ended
		f.wakeReaders()
	}
}

// skipTo passes over a gap, which readers then fill from the store.
func (f *follower) skipTo(sequence int) {
	if sequence > f.next {
		f.next, f.ring, f.bytes = sequence, nil, 0
	}
}

func (f *follower) lose() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gone = true
	f.wakeReaders()
}

func (f *follower) wakeReaders() {
	for r := range f.readers {
		r.wake.Notify()
	}
}
