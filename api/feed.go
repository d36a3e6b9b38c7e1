package api

import (
	"context"
	"slices"
	"sync"
	"time"

	"respool/events"
	"respool/replay"
)

// A feed reads the logs of one call's choices, and returns their events as they
// come. Add every reader, call start, and then call next until allEnded.
type feed struct {
	// readers and ended are indexed by choice. A choice has ended once next has returned its terminal event.
	readers []*replay.Reader
	ended   []bool
	// merged is nil for a single choice, which is read with no goroutine in between.
	merged chan update
}

// An update is the next events of one choice, or the error of reading them. It has neither if the wait timed out.
type update struct {
	choice int
	events []events.Event
	err    error
}

func (u update) isLast() bool {
	return len(u.events) > 0 && u.events[len(u.events)-1].Type.Terminal()
}

func (f *feed) add(reader *replay.Reader) {
	f.readers = append(f.readers, reader)
	f.ended = append(f.ended, false)
}

func (f *feed) hasEnded(choice int) bool { return f.ended[choice] }

func (f *feed) allEnded() bool { return !slices.Contains(f.ended, false) }

// start begins to read. The readers must stay open until stop has returned.
func (f *feed) start(ctx context.Context) (stop func()) {
	if len(f.readers) == 1 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	f.merged = make(chan update, len(f.readers))
	// The first updates are queued in the order of the choices, because a reply takes its id from the first event.
	var unfinished []int
	for choice := range f.readers {
		first := f.read(ctx, choice, nil)
		f.merged <- first
		if first.err == nil && !first.isLast() {
			unfinished = append(unfinished, choice)
		}
	}
	var forwarders sync.WaitGroup
	for _, choice := range unfinished {
		forwarders.Go(func() { f.forward(ctx, choice) })
	}
	return func() {
		cancel()
		forwarders.Wait()
	}
}

// forward sends a choice's updates to merged, up to its terminal event or an error.
func (f *feed) forward(ctx context.Context, choice int) {
	for {
		u := f.read(ctx, choice, nil)
		select {
		case f.merged <- u:
		case <-ctx.Done():
			return
		}
		if u.err != nil || u.isLast() {
			return
		}
	}
}

func (f *feed) read(ctx context.Context, choice int, timeout <-chan time.Time) update {
	list, err := f.readers[choice].Next(ctx, timeout)
	return update{choice: choice, events: list, err: err}
}

// next waits for an update of any choice. timeout may be nil.
func (f *feed) next(ctx context.Context, timeout <-chan time.Time) update {
	var u update
	if f.merged == nil {
		u = f.read(ctx, 0, timeout)
	} else {
		select {
		case u = <-f.merged:
		case <-timeout:
		case <-ctx.Done():
			u.err = ctx.Err()
		}
	}
	if u.isLast() {
		f.ended[u.choice] = true
	}
	return u
}
