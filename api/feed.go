package api

import (
	"context"
	"slices"
	"sync"
	"time"

	"respool/api/internal/memory"
	"respool/events"
	"respool/internal/budget"
	"respool/replay"
)

// A feed reads the logs of one call's choices, and returns their events as they
// come. Add every reader, call start, and then call next until allEnded.
type feed struct {
	// account pays for the events of a single choice. Several choices have a branch of it each.
	account *memory.Account
	// readers and ended are indexed by choice. A choice has ended once next has returned its terminal event.
	readers []*replay.Reader
	ended   []bool
	// opened is how many choices have had their first update. Those come in the order
	// of the choices, because a reply takes its id from the first event.
	opened int
	// merged is nil for a single choice, which is read with no goroutine in between.
	merged chan update
	// startForwarders begins to fill merged.
	startForwarders func()
	// lent is closed when the caller is done with the last update from merged.
	lent chan struct{}
}

// An update is the next events of one choice, or the error of reading them. It has neither if the wait timed out.
type update struct {
	choice int
	events []events.Event
	err    error
	// done is set if the events have memory of a branch. It must be closed once they have been sent.
	done chan struct{}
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
	var forwarders sync.WaitGroup
	f.startForwarders = sync.OnceFunc(func() {
		f.account.Reply.Release()
		for choice, ended := range f.ended {
			if !ended {
				branch := f.account.Branch()
				forwarders.Go(func() { f.forward(ctx, choice, branch) })
			}
		}
	})
	return func() {
		cancel()
		forwarders.Wait()
	}
}

// forward sends a choice's updates to merged, up to its terminal event or an error.
func (f *feed) forward(ctx context.Context, choice int, branch *memory.Account) {
	defer branch.Close()
	ctx = budget.WithClaim(ctx, &branch.Work)
	for {
		u := f.read(ctx, choice, branch, nil)
		if branch.Reply.Size() > 0 {
			u.done = make(chan struct{})
		}
		select {
		case f.merged <- u:
		case <-ctx.Done():
			return
		}
		if u.done != nil {
			select {
			case <-u.done:
			case <-ctx.Done():
				return
			}
		}
		if u.err != nil || u.isLast() {
			return
		}
	}
}

func (f *feed) read(ctx context.Context, choice int, account *memory.Account, timeout <-chan time.Time) update {
	list, err := account.NextEvents(ctx, f.readers[choice], timeout)
	return update{choice: choice, events: list, err: err}
}

// next waits for an update of any choice. timeout may be nil. The caller must be done with the update before.
func (f *feed) next(ctx context.Context, timeout <-chan time.Time) update {
	var u update
	switch {
	case f.merged == nil:
		u = f.read(ctx, 0, f.account, timeout)
	case f.opened < len(f.readers):
		u = f.read(ctx, f.opened, f.account, nil)
		f.opened++
	default:
		u = f.nextMerged(ctx, timeout)
	}
	if u.isLast() {
		f.ended[u.choice] = true
	}
	return u
}

func (f *feed) nextMerged(ctx context.Context, timeout <-chan time.Time) update {
	f.startForwarders()
	if f.lent != nil {
		close(f.lent)
	}
	var u update
	select {
	case u = <-f.merged:
	case <-timeout:
	case <-ctx.Done():
		u.err = ctx.Err()
	}
	f.lent = u.done
	return u
}
