package writer

import (
	"slices"

	"respool/events"
	"respool/store"
)

// This file decides what a batch sets aside for lanes, and when those start.

// laneWork is what waits for a response's next lane.
type laneWork struct {
	id string
	// size is that of the stored request and log, if the response is not in memory.
	size int
	// frames have one run each, and are the latest of that run. A frame repeats all that is unacknowledged.
	frames   []*Frame
	controls []control
	// takesEmptyReply says that the worker is known not to be of the first release.
	takesEmptyReply bool
}

type lanes struct {
	// waiting is in the order of arrival, and has at most one element for a response.
	waiting []*laneWork
	running []*Lane
	// changed says that waiting work may have become able to start.
	changed bool
	// renewalWaits says that a renewal is due. It would wait in Postgres for any lane's commit, and
	// every stream would wait with it. So it is made once the running lanes have ended, and none starts until then.
	renewalWaits bool
}

func (l *lanes) waitingFor(id string) *laneWork {
	for _, work := range l.waiting {
		if work.id == id {
			return work
		}
	}
	return nil
}

func (l *lanes) runningFor(id string) *Lane {
	for _, lane := range l.running {
		if lane.work.id == id {
			return lane
		}
	}
	return nil
}

// has reports whether a response is in a lane, or waits for one.
func (l *lanes) has(id string) bool { return l.runningFor(id) != nil || l.waitingFor(id) != nil }

func (l *lanes) forgetPartition(partition int) {
	l.waiting = slices.DeleteFunc(l.waiting, func(work *laneWork) bool { return store.PartitionOf(work.id) == partition })
	for _, lane := range l.running {
		lane.leaseLost = lane.leaseLost || store.PartitionOf(lane.work.id) == partition
	}
}

// setAside takes a response out of the batch. What the batch has for it goes to a lane.
func (w *Writer) setAside(e *entry) {
	e.state, e.response = aside, nil
	w.batch.hasAside = true
}

// setAsideOverflow keeps the batch's starts and endings within its budget.
func (w *Writer) setAsideOverflow() {
	b := w.batch
	charge := func(id string) {
		e := b.byID[id]
		// A response that this batch has loaded is within the load's budget.
		if e.state == inMemory && !e.justLoaded && w.budget.overflows(b, e.response) {
			w.setAside(e)
		}
	}
	for _, c := range b.controls {
		charge(c.id)
	}
	for _, frame := range b.frames {
		for i := range frame.Runs {
			if repeatsResponse(&frame.Runs[i]) {
				charge(frame.Runs[i].ResponseID)
			}
		}
	}
}

// queueForLanes moves the controls and runs of the responses that were set aside to the lanes' queue.
func (w *Writer) queueForLanes() {
	b := w.batch
	for _, c := range b.controls {
		if e := b.byID[c.id]; e.state == aside {
			w.queueControl(e, c)
		}
	}
	for _, frame := range b.frames {
		for _, run := range frame.Runs {
			if e := b.byID[run.ResponseID]; e.state == aside {
				w.queueRun(e, frame, run)
			}
		}
	}
	for _, id := range b.toLoad {
		if e := b.byID[id]; e.state == aside && w.lanes.runningFor(id) == nil {
			w.workFor(e)
		}
	}
	w.lanes.changed = true
}

// workFor returns the response's waiting work, which it adds if there is none.
func (w *Writer) workFor(e *entry) *laneWork {
	work := w.lanes.waitingFor(e.id)
	if work != nil {
		return work
	}
	work = &laneWork{id: e.id, size: e.storedBytes}
	if lane := w.lanes.runningFor(e.id); lane != nil {
		work.size, work.takesEmptyReply = lane.size, lane.work.takesEmptyReply
	} else if r := w.running[e.id]; r != nil {
		work.size, work.takesEmptyReply = r.size(), r.owner.name != ""
	}
	w.lanes.waiting = append(w.lanes.waiting, work)
	return work
}

func (w *Writer) queueControl(e *entry, c control) {
	// A running lane may outdate a timeout, which the next sweep finds again if it still applies.
	isTimeout := c.delta.Kind == events.KindLost || c.delta.Kind == events.KindAbandon
	if isTimeout && w.lanes.runningFor(e.id) != nil {
		return
	}
	work := w.workFor(e)
	isQueued := slices.ContainsFunc(work.controls, func(other control) bool { return other.delta.Kind == c.delta.Kind })
	if !isQueued {
		work.controls = append(work.controls, c)
	}
}

func (w *Writer) queueRun(e *entry, frame *Frame, run events.RunFrame) {
	work := w.workFor(e)
	work.frames = slices.DeleteFunc(work.frames, func(earlier *Frame) bool { return earlier.Runs[0].Run == run.Run })
	work.frames = append(work.frames, &Frame{Runs: []events.RunFrame{run}, ReplyTo: frame.ReplyTo, MaxReplyBytes: frame.MaxReplyBytes})
	if len(run.Deltas) > 0 && run.Deltas[0].Kind == events.KindStart {
		work.takesEmptyReply = run.Deltas[0].Start.ShowsPresence
	}
	frame.needsReply = frame.needsReply || work.takesEmptyReply

	// The wait is this writer's doing, and must not count as the worker's silence.
	w.liveness.sawWorker(e.id)
	if r := w.running[e.id]; r != nil && r.stateOf(&run) == current {
		r.owner.heardAt = w.now
	}
}

// sizeOf returns the size of the response that the work is for.
func (w *Writer) sizeOf(work *laneWork) int {
	if r := w.running[work.id]; r != nil {
		return r.size()
	}
	return work.size
}

// startLanes starts the oldest work that the budget allows.
func (w *Writer) startLanes() {
	l := &w.lanes
	l.changed = false
	if len(l.waiting) == 0 || l.renewalWaits {
		return
	}
	// No log is read before the fence, which the next batch makes.
	if w.commitUnknown {
		w.loadLater([]string{l.waiting[0].id})
		return
	}
	use := w.foldUse()
	for _, work := range slices.Clone(l.waiting) {
		if l.runningFor(work.id) != nil || w.waitsForMemory(work, use) {
			continue
		}
		// Later work does not overtake, or a stream of smaller lanes could keep this one out for ever.
		if !w.hasRoomForLane(w.sizeOf(work)) {
			return
		}
		lane := w.newLane(work)
		l.waiting = slices.DeleteFunc(l.waiting, func(other *laneWork) bool { return other == work })
		l.running = append(l.running, lane)
		w.effects.Lanes = append(w.effects.Lanes, lane)
		use = w.foldUse()
	}
}
