package worker

import (
	"time"

	"respool/internal/protocol/slots"
	"respool/internal/runhost"
	"respool/internal/schedule"
)

// A board knows which execution has each of the worker's slots. The host's lock guards it, so that it changes with the slots.
// A run takes that lock at its start, its request, its first output and its end, and never for a token.
type board struct {
	host       *runhost.Host
	executions map[schedule.Key]*execution
	// reported is closed at the next report. It is nil unless somebody waits for that.
	reported chan struct{}
}

// admit starts an execution if take finds it a slot, and reports whether it did.
func (b *board) admit(x *execution, take func(state *slots.State, now time.Time) *slots.Run) (admitted bool) {
	b.host.Update(func(state *slots.State, now time.Time) {
		x.slot = take(state, now)
		admitted = x.slot != nil
		if admitted {
			b.executions[x.key()] = x
			b.host.Execute(x.execute)
		}
	})
	if !admitted {
		x.cancel(nil)
	}
	return admitted
}

// end frees an execution's slot.
func (b *board) end(x *execution, outcome schedule.Outcome) (blame slots.Blame) {
	b.host.Update(func(state *slots.State, now time.Time) {
		delete(b.executions, x.key())
		blame = state.End(now, x.slot, outcome)
	})
	return blame
}

// find returns nil if the attempt has no slot here.
func (b *board) find(key schedule.Key) (x *execution) {
	b.host.View(func(*slots.State, time.Time) { x = b.executions[key] })
	return x
}

func (b *board) statuses(engines int) []slots.Status {
	statuses := make([]slots.Status, engines)
	b.host.View(func(state *slots.State, now time.Time) {
		for i := range statuses {
			statuses[i] = state.Status(now, i)
		}
	})
	return statuses
}

// roomToPull returns how many jobs an engine may pull, and a channel that closes when there may be room for more.
func (b *board) roomToPull(engine int, background bool) (room int, changed <-chan struct{}) {
	b.host.View(func(state *slots.State, now time.Time) {
		if b.reported == nil {
			b.reported = make(chan struct{})
		}
		room, changed = state.RoomToPull(now, engine, background), b.reported
	})
	return room, changed
}

func (b *board) noteReport() {
	b.host.View(func(*slots.State, time.Time) {
		if b.reported != nil {
			close(b.reported)
			b.reported = nil
		}
	})
}
