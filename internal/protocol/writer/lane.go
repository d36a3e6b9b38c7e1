package writer

import (
	"math"
	"slices"
	"time"

	"respool/store"
)

// A Lane is one batch of one large response. Loading, folding, encoding or committing such a response can
// take a second, so the caller runs the lane beside the writer, and may do so on another goroutine.
//
// The caller calls Begin, and treats the Effects as the writer's own, except that a query's
// result goes to the lane's Complete. After effects that have no query, it calls Writer.EndLane.
//
// A lane is a writer of its own, with the same leases, so its commit is fenced like any other. Until it
// ends, it owns its response: the main writer folds nothing of that, and queues what arrives for it.
type Lane struct {
	writer *Writer
	work   *laneWork

	// Only the main writer uses the fields below.

	// size and use are the response's as the lane began.
	size int
	use  foldUse
	// leaseLost says that the response's partition has been lost since then.
	leaseLost bool
}

// newLane moves a response, if it is in memory, from the writer to a new lane.
func (w *Writer) newLane(work *laneWork) *Lane {
	own := New(w.config)
	own.budget.large = math.MaxInt // a lane sets nothing aside
	own.leases.held = slices.Clone(w.leases.held)
	own.warnedOfFold = w.warnedOfFold
	own.refusals[work.id] = w.refusals[work.id]

	lane := &Lane{writer: own, work: work, size: w.sizeOf(work), use: foldUse{bytes: work.size}}
	if r := w.running[work.id]; r != nil {
		lane.use = foldUse{bytes: r.foldBytes(), longestOutput: r.growingOutput()}
		own.running[work.id] = r
		delete(w.running, work.id)
	}
	return lane
}

// Begin starts the lane's batch.
func (l *Lane) Begin(now time.Time) Effects {
	messages := []Message{{load: []string{l.work.id}}}
	for _, frame := range l.work.frames {
		messages = append(messages, Message{Frame: frame})
	}
	l.writer.now = now
	l.writer.beginBatch(&batch{controls: l.work.controls}, messages)
	return l.writer.takeEffects()
}

// Complete takes the result of the lane's outstanding query.
func (l *Lane) Complete(now time.Time, result Result) Effects { return l.writer.Complete(now, result) }

// EndLane takes back the response of a lane that has finished. It may be called while a query of the writer's is outstanding.
func (w *Writer) EndLane(lane *Lane) {
	id, own := lane.work.id, lane.writer
	w.lanes.running = slices.DeleteFunc(w.lanes.running, func(other *Lane) bool { return other == lane })
	w.lanes.changed = true
	w.warnedOfFold = max(w.warnedOfFold, own.warnedOfFold)
	w.commitUnknown = w.commitUnknown || own.commitUnknown

	wasFenced := own.InRound()
	if wasFenced || w.lanes.renewalWaits && len(w.lanes.running) == 0 {
		w.renewNext()
	}
	lease, held := w.leaseOf(store.PartitionOf(id))
	if lane.leaseLost || !held {
		return
	}
	delete(w.refusals, id)
	if refusals := own.refusals[id]; refusals > 0 {
		w.refusals[id] = refusals
	}
	// After a commit with an unknown outcome, a later lane reads the log again.
	if r := own.running[id]; r != nil && !own.commitUnknown {
		r.lease = lease
		w.running[id] = r
	}
}
