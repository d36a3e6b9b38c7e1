package chaos

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
)

// BenchmarkRecovery kills one process under running streams, with the default
// flags, and leaves it dead until they have ended. It reports the longest that
// any client waited between two events: the median over the kills, and the worst.
func BenchmarkRecovery(b *testing.B) {
	for _, role := range []string{worker, projector} {
		b.Run(role, func(b *testing.B) {
			f := startFleet(b, nil)
			var (
				clients []*client
				waits   []float64
			)
			for b.Loop() {
				victim := f.role(role)[len(waits)%replicas]
				streams := streamThrough(f, len(clients), victim.Kill)
				var longest time.Duration
				for _, c := range streams {
					longest = max(longest, c.longestWait)
				}
				require.Greater(b, longest, time.Second, "the kill reached no stream")
				clients, waits = append(clients, streams...), append(waits, longest.Seconds())
				victim.Relaunch()
				f.awaitReady()
				f.awaitSpread(replicas)
			}
			sum, err := check(f.settle(clients))
			require.NoError(b, err)
			require.Equal(b, len(clients), sum.Whole)
			slices.Sort(waits)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(waits[len(waits)/2], "median-s")
			b.ReportMetric(waits[len(waits)-1], "worst-s")
		})
	}
}

// streamThrough runs enough streams to reach every worker and projector, and
// calls fault once they are all under way.
func streamThrough(f *fleet, firstKey int, fault func()) []*client {
	ctx, cancel := context.WithTimeout(f.t.Context(), testkit.WaitTimeout)
	var running sync.WaitGroup
	defer cancel()
	defer running.Wait()
	begun := func() int64 { return f.count(func(e *engine) int64 { return e.begun.Load() }) }
	clients, before := make([]*client, 24), begun()
	for i := range clients {
		key := uint64(firstKey + i)
		c := newClient(f.apis(), f.tools, key)
		c.request, c.hangUpAt = request{Model: testkit.Model, Input: prompt{recite, key, 50}.String(), Stream: true}, 0
		clients[i] = c
		running.Go(func() { assert.NoError(f.t, c.run(ctx)) })
	}
	testkit.Until(f.t, "every stream is under way", func() bool { return begun() >= before+int64(len(clients)) })
	fault()
	return clients
}
