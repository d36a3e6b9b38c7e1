package writer

import (
	"slices"
	"time"

	"respool/events"
)

// This file defers the commit of a start whose run has just been granted its prompt. A quick
// engine's first output then shares that commit, and does not wait behind it.
//
// Only the batch that loaded a response defers it. Any later batch that names the response commits
// the start, so no other run is stopped for a start that is not stored.

// A deferredStart is a response whose start has been folded, and is to be committed by dueAt.
type deferredStart struct {
	id    string
	dueAt time.Time
}

// mayDeferStart reports whether all that the batch has folded of a response is the start of a run that has its prompt.
func (b *batch) mayDeferStart(e *entry) bool {
	r := e.response
	// A background response shows as queued until its start is committed.
	if !b.defersStarts || !e.granted || !e.justLoaded || e.runsNamed > 1 || r.fold.Response().Background {
		return false
	}
	// Nothing is pending if the start was stored before the load, and the run has only repeated it.
	return len(r.pending) > 0 && r.pending[len(r.pending)-1].Kind == events.KindStart
}

func (w *Writer) deferStart(r *response) {
	w.running[r.id] = r
	w.deferredStarts = append(w.deferredStarts, deferredStart{id: r.id, dueAt: w.now.Add(startDelay(len(w.running)))})
}

// startsDueAt returns when the oldest deferred start is due. It reports false if there is none.
func (w *Writer) startsDueAt() (time.Time, bool) {
	if len(w.deferredStarts) == 0 {
		return time.Time{}, false
	}
	return w.deferredStarts[0].dueAt, true
}

// dropSettledStarts forgets the deferred starts that have been committed, or whose responses have left memory.
func (w *Writer) dropSettledStarts() {
	w.deferredStarts = slices.DeleteFunc(w.deferredStarts, func(start deferredStart) bool {
		r := w.running[start.id]
		return r == nil || r.committed.Running
	})
}

// takeStarts removes the deferred starts that are due, or all of them, and returns a message that has a batch commit them.
func (w *Writer) takeStarts(all bool) Message {
	w.dropSettledStarts()
	var message Message
	w.deferredStarts = slices.DeleteFunc(w.deferredStarts, func(start deferredStart) bool {
		isDue := all || !w.now.Before(start.dueAt)
		if isDue {
			message.load = append(message.load, start.id)
		}
		return isDue
	})
	return message
}
