package worker

import "sync"

// slots counts an engine's running generations against its capacity.
type slots struct {
	mu         sync.Mutex
	size, used int
	changed    chan struct{}
}

func newSlots() *slots { return &slots{changed: make(chan struct{})} }

// free gives the number of free slots, and a channel that closes when there may be more.
func (s *slots) free() (int, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size - s.used, s.changed
}

func (s *slots) take() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used >= s.size {
		return false
	}
	s.used++
	return true
}

func (s *slots) release() { s.change(func() { s.used-- }) }

func (s *slots) resize(size int) { s.change(func() { s.size = size }) }

func (s *slots) change(apply func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	apply()
	close(s.changed)
	s.changed = make(chan struct{})
}
