package worker

import (
	"context"
	"sync/atomic"

	"respool/internal/wait"
)

const (
	// defaultMemoryBytes is the budget for large prompts, unless Config names another.
	defaultMemoryBytes = 128 << 20
	// largePromptBytes is the size from which a prompt counts against the budget.
	largePromptBytes = 1 << 20
	// promptCopies is how many times a run keeps its prompt: decoded, and as the body of its request to the engine.
	promptCopies = 2
)

// A promptBudget bounds the memory of the large prompts that a worker's runs have.
//
// A prompt's size is known only once all of it has come. So one large prompt is fetched at a time, and only while the
// budget has some room. The last one may overdraw it. A run that has its prompt never waits here, so the room always comes back.
type promptBudget struct {
	limit int64
	used  atomic.Int64
	// fetching has an element while a run is fetching a large prompt, or is the next to.
	fetching chan struct{}
	freed    wait.Signal
}

func newPromptBudget(limit int) *promptBudget {
	return &promptBudget{limit: int64(limit), fetching: make(chan struct{}, 1), freed: wait.NewSignal()}
}

// A promptShare is one run's part of the budget.
type promptShare struct {
	budget     *promptBudget
	isFetching bool
	bytes      int64
}

// awaitRoom returns when a prompt, of which this much has come, may be fetched further. It fails only when ctx ends.
func (s *promptShare) awaitRoom(ctx context.Context, fetchedBytes int) error {
	if fetchedBytes < largePromptBytes || s.isFetching {
		return nil
	}
	b := s.budget
	select {
	case b.fetching <- struct{}{}:
		s.isFetching = true
	case <-ctx.Done():
		return ctx.Err()
	}
	for b.used.Load() >= b.limit {
		select {
		case <-b.freed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// endFetch charges the prompt, and lets the next run fetch.
func (s *promptShare) endFetch(promptBytes int) {
	if !s.isFetching {
		return
	}
	s.isFetching, s.bytes = false, int64(promptCopies*promptBytes)
	s.budget.used.Add(s.bytes)
	<-s.budget.fetching
}

// release gives the share back, once the run has dropped its prompt.
func (s *promptShare) release() {
	if s.bytes > 0 {
		s.budget.used.Add(-s.bytes)
		s.bytes = 0
		s.budget.freed.Notify()
	}
}
