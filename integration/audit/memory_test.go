package audit

import (
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"respool/audit"
	"respool/events"
	"respool/internal/report"
	"respool/store"
)

// BenchmarkMemory audits a store of 10,000 responses, and then of 100,000,
// through the code that the command runs. Use -benchtime 1x.
func BenchmarkMemory(b *testing.B) {
	s := newShelf(b)
	stored := 0
	for _, size := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s.fill(b, size-stored)
			stored = size
			runtime.GC()
			peak := watchHeap()
			for b.Loop() {
				out := report.Output{Results: io.Discard, Progress: io.Discard, JSON: true}
				require.NoError(b, out.Audit(b.Context(), audit.Sweep{Store: s.Store}))
			}
			b.ReportMetric(peak()/(1<<20), "peak-heap-MiB")
			b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "responses/s")
		})
	}
}

// fill adds sealed responses of eight deltas of text. One in ten has a cut call, and one in ten a warning.
func (s *shelf) fill(b *testing.B, count int) {
	const batch = 500
	text := append([]events.Delta{start(1)}, slices.Repeat([]events.Delta{say(" word")}, 8)...)
	endings := slices.Repeat([][]events.Delta{{finish("stop"), used(8), done}}, 8)
	endings = append(endings, []events.Delta{call(`{"port": "Bre`), finish("length"), done}, []events.Delta{done})
	for added := 0; added < count; added += batch {
		writes := make([]store.Write, min(batch, count-added))
		var accepts errgroup.Group
		accepts.SetLimit(12)
		for i := range writes {
			accepts.Go(func() error {
				d, err := s.accept(events.Request{}, time.Now())
				writes[i] = d.write(slices.Concat(text, endings[i%len(endings)])...)
				return err
			})
		}
		require.NoError(b, accepts.Wait())
		require.NoError(b, s.Commit(b.Context(), writes))
		s.seal(b)
	}
}

// watchHeap samples the bytes of heap objects, garbage included, until its result is called for their peak.
func watchHeap() func() float64 {
	peak := make(chan float64)
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		highest, tick := 0.0, time.Tick(2*time.Millisecond)
		for {
			select {
			case peak <- highest:
				return
			case <-tick:
				metrics.Read(sample)
				highest = max(highest, float64(sample[0].Value.Uint64()))
			}
		}
	}()
	return func() float64 { return <-peak }
}
