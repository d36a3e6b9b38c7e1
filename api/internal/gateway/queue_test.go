package gateway_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
	"respool/store"
)

const greeting = `"input":"hi"`

// admit asks for places in a queue, and stores nothing in them.
func (f fixture) admit(fields string, count int) error {
	f.t.Helper()
	done, err := f.Admit(f.t.Context(), f.prepare(fields), count)
	if err == nil {
		done()
	}
	return err
}

func TestEachQueueAdmitsUpToTheLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.remember(events.Announcement{Worker: "second", Models: []events.Model{{Name: "another"}}})
	var waiting []string
	for range f.MaxQueue {
		require.NoError(t, f.admit(greeting, 1))
		waiting = append(waiting, f.accept(greeting))
	}
	problem := requireProblem(t, f.replica().admit(greeting, 1), http.StatusTooManyRequests)
	require.Equal(t, "rate_limit_exceeded", problem.Code)
	require.Equal(t, `The queue for model "m" is full, with 3 responses waiting.`, problem.Message)
	requireProblem(t, f.admit(greeting, 1), http.StatusTooManyRequests)
	require.NoError(t, f.admit(greeting+`,"background":true`, 1))
	require.NoError(t, f.admit(greeting+`,"model":"another"`, 1))
	require.NoError(t, f.stranger().admit(greeting, f.MaxQueue))

	f.finish(waiting[0], "stop", say("done"))
	requireProblem(t, f.replica().admit(greeting, 2), http.StatusTooManyRequests)
	testkit.Until(t, "the free place is seen", func() bool { return f.admit(greeting, 1) == nil })
}

func TestMoreChoicesThanTheLimitNeedAnEmptyQueue(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	require.NoError(t, f.admit(greeting, f.MaxQueue+5))
	f.accept(greeting)
	requireProblem(t, f.admit(greeting, f.MaxQueue+5), http.StatusTooManyRequests)
}

func TestATenantsOwnLimitReplacesTheAPIs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.accept(greeting)
	f.stranger().accept(greeting)
	f.setTenant(store.TenantChange{MaxQueue: new(1)})
	testkit.Until(t, "the limit is in effect", func() bool { return f.admit(greeting, 1) != nil })
	require.NoError(t, f.stranger().admit(greeting, 1))

	f.setTenant(store.TenantChange{MaxQueue: new(10)})
	require.NoError(t, f.replica().admit(greeting, 9))
	f.setTenant(store.TenantChange{MaxQueue: new(0)})
	requireProblem(t, f.replica().admit(greeting, 9), http.StatusTooManyRequests)
}

func TestABurstTakesNoMoreThanTheLimit(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	prepared := f.prepare(greeting)
	var (
		calls    sync.WaitGroup
		admitted atomic.Int64
	)
	for range 20 {
		// None of them has stored its response yet, so no count shows it.
		calls.Go(func() {
			if _, err := f.Admit(t.Context(), prepared, 1); err == nil {
				admitted.Add(1)
			}
		})
	}
	calls.Wait()
	require.EqualValues(t, f.MaxQueue, admitted.Load())
}
