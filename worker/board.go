package worker

import (
	"sync"
	"time"

	"respool/internal/protocol/slots"
	"respool/internal/schedule"
	"respool/internal/wait"
)

// A board is the shell of the worker's slots.State. It gives that state machine a lock and a clock.
// A run takes the lock at its start, its request, its first output and its end, and never for a token.
type board struct {
	// mayReport tells the reporting goroutine that there may be a report to send.
	mayReport wait.Signal
	// executing counts the executions whose last deltas no projector has committed. They may have freed their slots.
	executing sync.WaitGroup

	mu    sync.Mutex
	state *slots.State
	// executions are those that take a slot.
	executions map[schedule.Key]*execution
	// reported is closed at the next report. It is nil unless somebody waits for that.
	reported chan struct{}
}

func newBoard(state *slots.State) *board {
	return &board{state: state, mayReport: wait.NewSignal(), executions: map[schedule.Key]*execution{}}
}

// update changes the state, and has the change reported.
func (b *board) update(change func(state *slots.State, now time.Time)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(b.state, time.Now())
	b.mayReport.Notify()
}

// admit starts an execution if take finds it a slot, and reports whether it did.
func (b *board) admit(x *execution, take func(state *slots.State, now time.Time) *slots.Run) (admitted bool) {
	b.update(func(state *slots.State, now time.Time) {
		x.slot = take(state, now)
		admitted = x.slot != nil
		if admitted {
			b.executions[x.key()] = x
			b.executing.Go(x.execute)
		}
	})
	if !admitted {
		x.cancel(nil)
	}
	return admitted
}

// end frees an execution's slot.
func (b *board) end(x *execution, outcome schedule.Outcome) (blame slots.Blame) {
	b.update(func(state *slots.State, now time.Time) {
		delete(b.executions, x.key())
		blame = state.End(now, x.slot, outcome)
	})
	return blame
}

// find returns nil if the attempt has no slot here.
func (b *board) find(key schedule.Key) *execution {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.executions[key]
}

func (b *board) statuses(engines int) []slots.Status {
	b.mu.Lock()
	defer b.mu.Unlock()
	statuses := make([]slots.Status, engines)
	for i := range statuses {
		statuses[i] = b.state.Status(time.Now(), i)
	}
	return statuses
}

// nextReport returns the report that is due, or nil, and how long it is until the next.
func (b *board) nextReport() (*schedule.Report, time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	report := b.state.NextReport(now)
	if report != nil && b.reported != nil {
		close(b.reported)
		b.reported = nil
	}
	return report, b.state.WakeAt(now).Sub(now)
}

// roomToPull returns how many jobs an engine may pull, and a channel that closes when there may be room for more.
func (b *board) roomToPull(engine int, background bool) (int, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.reported == nil {
		b.reported = make(chan struct{})
	}
	return b.state.RoomToPull(time.Now(), engine, background), b.reported
}
