package app

import (
	"context"
	"os"
	"runtime"
)

const (
	// leastThreadsForBulk leaves a thread free beside the large requests that the default budgets let run at once.
	leastThreadsForBulk = 6
	// bulkAllocation is the mean size of allocations above which a process is working on large bodies. Streaming has a few hundred bytes.
	bulkAllocation = 2 << 10
)

// allocations counts all that a process has allocated.
type allocations struct{ bytes, objects uint64 }

func readAllocations() allocations {
	return allocations{bytes: readMetric("/gc/heap/allocs:bytes"), objects: readMetric("/gc/heap/allocs:objects")}
}

// isBulkSince reports whether the allocations after an earlier count were large on average.
func (a allocations) isBulkSince(earlier allocations) bool {
	return a.bytes-earlier.bytes > bulkAllocation*(a.objects-earlier.objects)
}

// addThreadsForBulk raises GOMAXPROCS on a small machine while the process works on large bodies, until ctx ends.
//
// Decoding and compressing them keeps a goroutine busy for long. Once every thread has such a goroutine, each step
// of a token waits for Go's time slices, and streams pause for tenths of a second. The kernel runs a thread that wakes up much sooner.
// Spare threads cost a tenth more CPU for each token, so they are given back afterwards. A user's GOMAXPROCS turns this off.
func addThreadsForBulk(ctx context.Context) {
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < leastThreadsForBulk {
		adjustThreads(ctx, readAllocations(), false)
	}
}

// adjustThreads judges the allocations since an earlier count, and runs again after the next collection.
func adjustThreads(ctx context.Context, earlier allocations, raised bool) {
	now := readAllocations()
	bulk := ctx.Err() == nil && now.isBulkSince(earlier)
	switch {
	case bulk && !raised:
		runtime.GOMAXPROCS(leastThreadsForBulk)
	case raised && !bulk:
		runtime.SetDefaultGOMAXPROCS()
	}
	if ctx.Err() == nil {
		runtime.SetFinalizer(new(gcMarker), func(*gcMarker) { adjustThreads(ctx, now, bulk) })
	}
}
