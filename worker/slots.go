package worker

import "sync"

// slots counts an engine's running generations against its capacity.
type slots struct {
	// reserved is how many slots background jobs must leave free. They can always use one.
	reserved int

	mu                     sync.Mutex
	size, used, background int
	changed                chan struct{}
}

func newSlots(reserved int) *slots { return &slots{reserved: reserved, changed: make(chan struct{})} }

func (s *slots) room(background bool) int {
	if background {
		return min(s.size-s.used, max(s.size-s.reserved, 1)-s.background)
	}
	return s.size - s.used
}

// free returns the number of free slots, and a channel that closes when there may be more.
func (s *slots) free(background bool) (int, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.room(background), s.changed
}

func (s *slots) busy() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}

// acquire reports false if no slot is free.
func (s *slots) acquire(background bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room(background) <= 0 {
		return false
	}
	s.add(background, 1)
	return true
}

func (s *slots) add(background bool, n int) {
	s.used += n
	if background {
		s.background += n
	}
}

func (s *slots) release(background bool) { s.change(func() { s.add(background, -1) }) }

func (s *slots) resize(size int) { s.change(func() { s.size = size }) }

func (s *slots) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	close(s.changed)
	s.changed = make(chan struct{})
}
