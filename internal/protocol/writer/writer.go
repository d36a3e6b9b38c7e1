// Package writer is the projector's side of the protocol, as a state machine.
// It decides what to fold, commit, publish and acknowledge, and does none of
// the I/O. It decides no status: that is the fold's.
//
// The caller's duties are:
//
//  1. Call Receive with each frame and notice of the partitions in Held, and
//     Tick once every TickInterval. Both only note that there is work.
//  2. Once the time that NextAt reports has come, call Next.
//  3. Carry out the Effects that come back, in the order of their fields.
//  4. If they have a Query, run it, pass its result to Complete, and go back
//     to 3. A query that fails or times out is completed with its error.
//  5. Run each of their Lanes beside all this, and pass it to EndLane afterwards.
//
// A Writer is not safe for concurrent use.
package writer

import (
	"time"

	"respool/store"
)

// Config is what a Writer needs.
type Config struct {
	// Name is unique to the process.
	Name string
	// Lease is how long a silent projector keeps its partitions.
	Lease time.Duration
	// WorkerTimeout is how long a silent worker keeps its runs, unless it is found to be dead before.
	WorkerTimeout time.Duration
	// LoadBytes is about how much of stored logs one batch may read. Zero is defaultLoadBytes.
	LoadBytes int
	// MemoryBytes is the budget for large responses. Zero is DefaultMemoryBytes.
	MemoryBytes int
	// LargeBytes is the size from which a response is large. Zero is defaultLargeBytes.
	LargeBytes int
	// QueueTimeout is how long a response may wait for a worker.
	QueueTimeout time.Duration
	// OnlyOwnWorkers says that every worker is in this process, so a run that
	// an earlier process left is dead without waiting for a timeout.
	OnlyOwnWorkers bool
	// NewestFold is the newest fold version that the writer has. It leaves a response of a later one alone.
	NewestFold int
	// WebhookFor names the endpoint that is told when a tenant's background response ends, or returns nil.
	WebhookFor func(tenant string) *string
}

// A phase says which query the writer is waiting for.
type phase int

const (
	idle phase = iota

	// The phases of a round, which each tick starts. See round.go.
	pinging
	resigning
	lookingForPartition
	renewing
	sweeping

	// The phases of a batch, in their order. See batch.go and commit.go.
	fencing
	checkingWrites
	loading
	committing
)

// A Writer writes the responses of the partitions that it holds.
type Writer struct {
	config Config
	budget budget
	// now is the time of the call that is being handled, and effects is what that call has produced so far.
	now     time.Time
	effects Effects
	phase   phase

	inbox       inbox
	round       round
	leases      leases
	liveness    liveness
	presence    presence
	lanes       lanes
	batch       *batch
	lastBatchAt time.Time

	// running has each response that has a run, unless a lane owns it. Between batches, every fold here
	// is at a committed state, has only gone further in the same attempt (see mayKeepFold), or has a deferred start.
	running map[string]*response
	// deferredStarts are in the order in which they were deferred.
	deferredStarts []deferredStart
	// refusals counts, for a response, the commits in a row that the store refused as bad data.
	refusals map[string]int
	// commitUnknown is set from a commit whose outcome is unknown until the epochs have been raised.
	commitUnknown bool
	// doubtful are the writes of that commit whose folds were kept.
	doubtful []store.Write
	// warnedOfFold is the newest fold version that a warning has named.
	warnedOfFold int
}

// New returns a writer that holds no partition until its first tick.
func New(config Config) *Writer {
	return &Writer{config: config, budget: newBudget(config), running: map[string]*response{}, refusals: map[string]int{}}
}

// InboxEmpty reports whether no message is waiting for a batch.
func (w *Writer) InboxEmpty() bool { return w.inbox.len() == 0 }

// Running is how many responses that have a run are in memory.
func (w *Writer) Running() int { return len(w.running) + len(w.lanes.running) }

// NextAt reports when Next will have work to do, which may be in the past. It reports false if there
// is none, or while a query is outstanding. A message can make that time earlier only while InboxEmpty is true.
func (w *Writer) NextAt() (time.Time, bool) {
	switch {
	case w.phase != idle:
		return time.Time{}, false
	case w.InRound(), w.lanes.changed:
		return time.Time{}, true
	case w.inbox.len() > 0:
		return w.lastBatchAt.Add(commitGap(len(w.running))), true
	}
	return w.startsDueAt()
}

// Next starts the next piece of work, if one is due. A round comes before the
// inbox, so that the leases are renewed under any load.
func (w *Writer) Next(now time.Time) Effects {
	w.now = now
	at, hasWork := w.NextAt()
	switch {
	case !hasWork || now.Before(at):
	case w.lanes.changed:
		w.startLanes()
	case w.InRound():
		w.continueRound()
	default:
		w.lastBatchAt = now
		w.beginBatch(&batch{defersStarts: true}, append(w.inbox.take(), w.takeStarts(false)))
	}
	return w.takeEffects()
}

// Complete takes the result of the outstanding query.
func (w *Writer) Complete(now time.Time, result Result) Effects {
	w.now = now
	finished := w.phase
	w.phase = idle
	switch finished {
	case pinging:
		w.notePresence(result)
		w.afterPing(result.Err)
	case resigning:
		w.warn("could not give up the partitions", result.Err)
	case lookingForPartition:
		w.afterLookingForPartition(result.FreePartition, result.Err)
	case renewing:
		w.afterRenewal(result.Leases, result.Err)
	case sweeping:
		w.afterSweep(result.Concerns, result.Err)
	case fencing:
		w.afterFence(result.Leases, result.Err)
	case checkingWrites:
		w.afterCheckingWrites(result.Landed, result.Err)
	case loading:
		w.afterLoad(result.Loaded, result.LeftOut, result.Err)
	case committing:
		w.afterCommit(result.Err)
	}
	return w.takeEffects()
}

// Resign gives up every partition, so that a successor need not wait for the
// leases to run out. No query may be outstanding, and no lane running.
func (w *Writer) Resign() Effects {
	w.resign()
	return w.takeEffects()
}

// ask makes a query the outstanding one.
func (w *Writer) ask(waiting phase, query Query) {
	w.phase = waiting
	w.effects.Query = query
}

// forget drops a response from memory. It is read from the store again when it is next needed.
func (w *Writer) forget(e *entry) {
	delete(w.running, e.id)
	e.state, e.response = unknown, nil
}
