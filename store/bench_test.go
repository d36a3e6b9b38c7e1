package store_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
	"respool/store"
)

func BenchmarkAccept(b *testing.B) {
	b.Run("alone", func(b *testing.B) {
		s, _ := testkit.Store(b)
		b.ReportAllocs()
		for b.Loop() {
			require.NoError(b, s.Accept(b.Context(), newAccepted()))
		}
	})
	b.Run("concurrent", func(b *testing.B) {
		s, _ := testkit.Store(b)
		b.ReportAllocs()
		b.SetParallelism(32)
		b.ResetTimer()
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				if err := s.Accept(b.Context(), newAccepted()); err != nil {
					b.Error(err)
				}
			}
		})
	})
}

// BenchmarkCommitText commits one text delta for each running response, as most commits do.
func BenchmarkCommitText(b *testing.B) {
	for _, responses := range []int{1, 64} {
		b.Run(fmt.Sprint(responses), func(b *testing.B) {
			s, _ := testkit.Store(b)
			lease := renew(b, s, "a")[0]
			writes := make([]store.Write, responses)
			for i := range writes {
				writes[i] = write(accept(b, s), lease, 1)
			}
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, s.Commit(b.Context(), writes))
				for i := range writes {
					writes[i].FirstDelta++
					writes[i].FirstSequence++
				}
			}
		})
	}
}

// BenchmarkCommitStartAndEnd takes eight short responses through two commits: their start and their end.
func BenchmarkCommitStartAndEnd(b *testing.B) {
	s, _ := testkit.Store(b)
	lease := renew(b, s, "a")[0]
	b.ReportAllocs()
	for b.Loop() {
		b.StopTimer()
		var starts, ends []store.Write
		for range 8 {
			id := accept(b, s)
			start := write(id, lease, 1)
			start.Attempt = &store.Attempt{Number: 1, Running: true, Dequeued: true}
			end := write(id, lease, 2)
			end.Items = map[int]events.Item{0: {Type: events.Message, Status: events.Completed}}
			end.End = &store.End{
				Response: &events.Response{ID: id, Status: events.Completed},
				Earlier:  new(store.ShortLog).Add(start.Deltas, write(id, lease, 0).Events).Add(start.Deltas, start.Events),
			}
			starts = append(starts, start)
			ends = append(ends, end)
		}
		b.StartTimer()
		require.NoError(b, s.Commit(b.Context(), starts))
		require.NoError(b, s.Commit(b.Context(), ends))
	}
}
