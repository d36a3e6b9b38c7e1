package store

import (
	"context"
	"slices"
	"sync"
	"time"
)

const (
	// maxAcceptBatch is the most responses that one statement accepts.
	maxAcceptBatch = 256
	// acceptTimeout bounds a batch. A batch serves many callers, so none of their contexts may cancel it.
	acceptTimeout = 10 * time.Second
)

// An acceptQueue is a group commit. An accept that finds it idle is committed at
// once. Those that arrive during that commit wait, and then share the next one.
type acceptQueue struct {
	// commit stores all the rows or none.
	commit func(context.Context, []acceptRow) error

	mu      sync.Mutex
	waiting []*waitingAccept
	// draining says that a goroutine is running drain. At most one does.
	draining bool
}

// A waitingAccept is a row whose caller waits for its commit.
type waitingAccept struct {
	row acceptRow
	// callerGone is closed when the caller has stopped waiting.
	callerGone <-chan struct{}
	// result is buffered, so that a caller who is gone blocks nobody.
	result chan error
}

// submit waits until the row is committed. If ctx ends first, the row may or may not be committed.
func (q *acceptQueue) submit(ctx context.Context, row acceptRow) error {
	accept := &waitingAccept{row: row, callerGone: ctx.Done(), result: make(chan error, 1)}
	q.mu.Lock()
	q.waiting = append(q.waiting, accept)
	if !q.draining {
		q.draining = true
		go q.drain(context.WithoutCancel(ctx))
	}
	q.mu.Unlock()

	select {
	case err := <-accept.result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// drain commits batches until nothing is waiting.
func (q *acceptQueue) drain(ctx context.Context) {
	for {
		batch := q.nextBatch()
		if len(batch) == 0 {
			return
		}
		q.commitBatch(ctx, batch)
	}
}

// nextBatch removes the oldest accepts from the queue and returns them. If there are none, it marks the queue idle.
func (q *acceptQueue) nextBatch() []*waitingAccept {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = slices.DeleteFunc(q.waiting, (*waitingAccept).abandoned)
	size := min(len(q.waiting), maxAcceptBatch)
	batch := slices.Clone(q.waiting[:size])
	q.waiting = slices.Delete(q.waiting, 0, size)
	q.draining = size > 0
	return batch
}

func (a *waitingAccept) abandoned() bool {
	select {
	case <-a.callerGone:
		return true
	default:
		return false
	}
}

// commitBatch sends each caller its result. If Postgres refuses the batch's
// data, each row is tried alone, so that only those at fault fail.
func (q *acceptQueue) commitBatch(ctx context.Context, batch []*waitingAccept) {
	ctx, cancel := context.WithTimeout(ctx, acceptTimeout)
	defer cancel()
	rows := make([]acceptRow, len(batch))
	for i, accept := range batch {
		rows[i] = accept.row
	}
	err := q.commit(ctx, rows)
	retryAlone := IsBadData(err) && len(batch) > 1
	for i, accept := range batch {
		if retryAlone {
			accept.result <- q.commit(ctx, rows[i:i+1])
		} else {
			accept.result <- err
		}
	}
}
