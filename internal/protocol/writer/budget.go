package writer

import (
	"cmp"
	"slices"

	"respool/events"
)

// DefaultMemoryBytes is the budget for large responses, unless Config names another.
const DefaultMemoryBytes = 256 << 20

// defaultLargeBytes is the size from which a response is large. Ending one just below it takes tens of milliseconds.
const defaultLargeBytes = 1 << 20

const (
	// MaxLanes is how many lanes may run at once. Each needs a connection to Postgres.
	MaxLanes = 3
	// laneCopies is about how many times its response's size a lane takes while it loads or ends it.
	laneCopies = 8
	// outputCopies is about how many times its size a fold keeps of an output: the item and the transcript, with room to grow.
	outputCopies = 3
)

// A budget divides Config.MemoryBytes. Half is for the folds of large responses, and half for the lanes that are running.
type budget struct {
	// large is the size from which a response is worked on only in a lane.
	large int
	// folds and lanes are the two halves.
	folds, lanes int
}

func newBudget(config Config) budget {
	total := cmp.Or(config.MemoryBytes, DefaultMemoryBytes)
	return budget{large: cmp.Or(config.LargeBytes, defaultLargeBytes), folds: total / 2, lanes: total / 2}
}

// size returns how many bytes the response's last event will have, roughly: the request's fields and the output.
func (r *response) size() int { return r.requestBytes + r.fold.OutputBytes() }

// foldBytes returns about how much memory the response keeps between commits.
func (r *response) foldBytes() int { return r.requestBytes + outputCopies*r.fold.OutputBytes() }

// growingOutput returns the size of the output, or zero if the run has sent only its start. Such a run may be
// waiting for its worker's memory, which the worker's other runs have. So those must not wait for it in turn.
func (r *response) growingOutput() int {
	if r.fold.State().Next <= 1 {
		return 0
	}
	return r.fold.OutputBytes()
}

// repeatsResponse reports whether a run's deltas lead to events that contain the whole response.
func repeatsResponse(run *events.RunFrame) bool {
	return len(run.Deltas) > 0 && (run.Deltas[0].Kind == events.KindStart || endsWithClose(run))
}

func endsWithClose(run *events.RunFrame) bool {
	return len(run.Deltas) > 0 && run.Deltas[len(run.Deltas)-1].Kind == events.KindClose
}

// overflows charges a start or an ending to the batch, and reports whether it belongs in a lane. That is
// so for a sizeable response once the batch has as much to encode as two large ones would give it.
func (b budget) overflows(batch *batch, r *response) bool {
	if batch.repeatedBytes >= 2*b.large && r.size() >= b.large/16 {
		return true
	}
	batch.repeatedBytes += r.size()
	return false
}

// foldUse is what the large responses keep in memory.
type foldUse struct {
	bytes int
	// longestOutput is the greatest growingOutput among them.
	longestOutput int
}

func (w *Writer) foldUse() foldUse {
	var use foldUse
	for _, r := range w.running {
		if r.size() >= w.budget.large {
			use.bytes += r.foldBytes()
			use.longestOutput = max(use.longestOutput, r.growingOutput())
		}
	}
	for _, lane := range w.lanes.running {
		use.bytes += lane.use.bytes
		use.longestOutput = max(use.longestOutput, lane.use.longestOutput)
	}
	return use
}

// waitsForMemory reports whether work must wait until large responses have ended. Beyond the budget, no large response
// starts and no large output grows, except the longest. That one always goes on, so the memory is freed in the end.
func (w *Writer) waitsForMemory(work *laneWork, use foldUse) bool {
	if use.bytes < w.budget.folds || len(work.controls) > 0 {
		return false
	}
	r := w.running[work.id]
	if r == nil {
		isClaim := func(f *Frame) bool { return f.Runs[0].From == 0 }
		return work.size >= w.budget.large && slices.ContainsFunc(work.frames, isClaim)
	}
	output := r.fold.OutputBytes()
	ends := slices.ContainsFunc(work.frames, func(f *Frame) bool { return endsWithClose(&f.Runs[0]) })
	return output >= w.budget.large && output < use.longestOutput && !ends
}

// hasRoomForLane reports whether a lane for a response of this size may start. One lane always may.
func (w *Writer) hasRoomForLane(size int) bool {
	for _, lane := range w.lanes.running {
		size += lane.size
	}
	count := len(w.lanes.running)
	return count == 0 || count < MaxLanes && laneCopies*size <= w.budget.lanes
}
