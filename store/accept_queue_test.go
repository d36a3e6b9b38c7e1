package store

import (
	"context"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// A queueTest records the batches of a queue, whose commits wait until finish is called.
// A batch that contains the id "bad" is refused.
type queueTest struct {
	queue   acceptQueue
	proceed chan struct{}
	batches [][]string
}

var errDuplicate = &pgconn.PgError{Code: "23505"}

func newQueueTest() *queueTest {
	q := &queueTest{proceed: make(chan struct{})}
	q.queue.commit = func(ctx context.Context, rows []acceptRow) error {
		var ids []string
		for _, row := range rows {
			ids = append(ids, row.ID)
		}
		q.batches = append(q.batches, ids)
		<-q.proceed
		if slices.Contains(ids, "bad") {
			return errDuplicate
		}
		return ctx.Err()
	}
	return q
}

// submit returns once the accept is waiting.
func (q *queueTest) submit(ctx context.Context, id string) <-chan error {
	result := make(chan error, 1)
	go func() { result <- q.queue.submit(ctx, acceptRow{Accepted: &Accepted{ID: id}}) }()
	synctest.Wait()
	return result
}

func (q *queueTest) finish() {
	close(q.proceed)
	synctest.Wait()
}

func TestAcceptsThatArriveDuringACommitShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueueTest()
		for i := range 1 + maxAcceptBatch + 2 {
			q.submit(t.Context(), strconv.Itoa(i))
		}
		q.finish()
		require.NoError(t, <-q.submit(t.Context(), "after a pause"))
		var sizes []int
		for _, batch := range q.batches {
			sizes = append(sizes, len(batch))
		}
		require.Equal(t, []int{1, maxAcceptBatch, 2, 1}, sizes)
	})
}

func TestARefusedBatchOfAcceptsIsTriedRowByRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueueTest()
		q.submit(t.Context(), "first")
		bad := q.submit(t.Context(), "bad")
		good := q.submit(t.Context(), "good")
		q.finish()
		require.ErrorIs(t, <-bad, errDuplicate)
		require.NoError(t, <-good)
		require.Equal(t, [][]string{{"first"}, {"bad", "good"}, {"bad"}, {"good"}}, q.batches)
	})
}

func TestCallersWhoLeaveTheAcceptQueueDoNotFailOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueueTest()
		ctx, cancel := context.WithCancel(t.Context())
		q.submit(ctx, "in flight")
		gone := q.submit(ctx, "gone")
		stays := q.submit(t.Context(), "stays")
		cancel()
		require.ErrorIs(t, <-gone, context.Canceled)
		q.finish()
		require.NoError(t, <-stays)
		require.Equal(t, [][]string{{"in flight"}, {"stays"}}, q.batches)
	})
}
