package writer

import (
	"slices"

	"respool/store"
)

// This file keeps folds in memory through a failed commit. Under load nearly every running
// response is in each commit, and folding all their logs again would pause every stream.

// mayKeepFold reports whether a response stays in memory although this write of it has failed. Only a write
// that adds to a running attempt qualifies. What the writer tells a run is then the same whether or not it landed.
func mayKeepFold(write *store.Write) bool { return write.End == nil && write.Attempt == nil }

// giveUpCommits ends the batch's commits after one has failed. It returns the writes whose folds
// it has kept. Their deltas stay pending, and go into the response's next commit.
func (w *Writer) giveUpCommits(failed []store.Write, err error) (kept []store.Write) {
	w.warn("could not commit", err)
	b := w.batch
	for _, write := range slices.Concat(failed, slices.Concat(b.uncommitted...)) {
		e := b.byID[write.ID]
		r := e.response
		w.forget(e)
		if mayKeepFold(&write) {
			w.running[r.id] = r
			kept = append(kept, write)
		}
	}
	b.uncommitted = nil
	return kept
}

// checkDoubtfulWrites asks which writes of a commit with an unknown outcome have landed. It follows the fence, so the answer is final.
func (w *Writer) checkDoubtfulWrites() {
	// A response is gone from memory if another projector may have written its partition.
	w.doubtful = slices.DeleteFunc(w.doubtful, func(write store.Write) bool { return w.running[write.ID] == nil })
	if len(w.doubtful) == 0 {
		w.load()
		return
	}
	// The partition can still be lost before the store answers, so it is told of the raised leases.
	for i := range w.doubtful {
		w.doubtful[i].Lease = w.running[w.doubtful[i].ID].lease
	}
	w.ask(checkingWrites, FindWrites{Writes: w.doubtful})
}

func (w *Writer) afterCheckingWrites(landed []string, err error) {
	w.warn("could not find out whether a commit landed", err)
	for i := range w.doubtful {
		write := &w.doubtful[i]
		switch {
		case err != nil:
			delete(w.running, write.ID)
		case slices.Contains(landed, write.ID):
			w.markCommitted(w.running[write.ID], write)
		}
	}
	w.doubtful = nil
	w.load()
}
