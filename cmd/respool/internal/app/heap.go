package app

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"respool/internal/wait"
)

const (
	// heapSlack is how much garbage may gather between two collections, beyond Go's default.
	heapSlack = 64 << 20
	// minHeap is Go's least heap goal at GOGC=100. The runtime scales it with GOGC too.
	minHeap = 4 << 20

	// A process that allocates less than quietBytes in quietFor is quiet.
	quietBytes = 32 << 20
	quietFor   = 5 * time.Second
)

// tuneGC lets the heap grow by heapSlack more than Go's default, until ctx ends.
//
// A busy server has a small live heap and much garbage, so by default it collects dozens
// of times a second. No fixed setting cures that. A high GOGC also multiplies a large
// live heap, and a memory limit in place of GOGC makes the collector run without pause
// once the live heap nears it. So GOGC is set again after each collection: high while
// the live heap is small, and falling towards 100 as it grows.
//
// A user's GOGC turns this off. With a memory limit too, the runtime collects at whichever of the two goals is lower.
func tuneGC(ctx context.Context) {
	if os.Getenv("GOGC") == "" {
		adjustGCPercent(ctx)
	}
}

// adjustGCPercent sets GOGC for the current live heap, and runs again after the next collection.
func adjustGCPercent(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	// GOGC is a percentage of these three.
	live := readMetric("/gc/heap/live:bytes") + readMetric("/gc/scan/stack:bytes") + readMetric("/gc/scan/globals:bytes")
	debug.SetGCPercent(gcPercentFor(live))

	// This must run soon after the next collection, or a stale high GOGC lets a grown heap
	// balloon. A finalizer does. With runtime.AddCleanup it would wait for the end of the
	// sweep, which a busy process puts off until just before the collection after that.
	runtime.SetFinalizer(new(gcMarker), func(*gcMarker) { adjustGCPercent(ctx) })
}

// A gcMarker is garbage whose finalizer signals a collection. It is large enough to have
// pages of its own, which the runtime sweeps before it lets the heap grow any further.
type gcMarker [64 << 10]byte

// gcPercentFor returns the GOGC at which a heap is collected after growing by live + heapSlack bytes.
func gcPercentFor(live uint64) int {
	return 100 + int(100*heapSlack/max(live, minHeap))
}

// limitMemory gives the runtime a soft limit of at least floor bytes, until ctx ends. A user's GOMEMLIMIT turns this off.
//
// Without a limit, the garbage of large requests doubles the memory that their budget allows. A fixed
// limit would make the collector run without pause once the live heap nears it, so it is set again after each collection.
func limitMemory(ctx context.Context, floor uint64) {
	if ctx.Err() != nil || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	// The limit covers the stacks too.
	live := readMetric("/gc/heap/live:bytes") + readMetric("/memory/classes/heap/stacks:bytes")
	debug.SetMemoryLimit(int64(memoryLimitFor(live, floor)))
	runtime.SetFinalizer(new(gcMarker), func(*gcMarker) { limitMemory(ctx, floor) })
}

// memoryFloor returns the least soft limit for a process with these roles. It is somewhat below the largest of their budgets.
func (c *Config) memoryFloor() uint64 {
	mebibytes := 0
	if c.API != nil {
		mebibytes = c.API.APIMemory
	}
	if c.Projector != nil {
		mebibytes = max(mebibytes, c.Projector.ProjectorMemory)
	}
	if c.Worker != nil {
		mebibytes = max(mebibytes, c.Worker.WorkerMemory)
	}
	return uint64(mebibytes) << 20 * 5 / 6
}

// memoryLimitFor leaves room for garbage of heapSlack and a quarter of the live heap.
func memoryLimitFor(live, floor uint64) uint64 { return max(floor, live+live/4+heapSlack) }

// trimHeap returns free memory to the system when the process falls quiet after a load,
// which Go alone takes minutes to do. It runs until ctx ends.
func trimHeap(ctx context.Context) {
	const allocatedBytes = "/gc/heap/allocs:bytes"
	atLastCheck := readMetric(allocatedBytes)
	atLastTrim := atLastCheck
	for wait.For(ctx, quietFor) {
		allocated := readMetric(allocatedBytes)
		quiet := allocated-atLastCheck < quietBytes
		if quiet && allocated-atLastTrim > heapSlack {
			debug.FreeOSMemory()
			atLastTrim = allocated
		}
		atLastCheck = allocated
	}
}

func readMetric(name string) uint64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
