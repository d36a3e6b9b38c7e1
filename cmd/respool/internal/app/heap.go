package app

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"respool/internal/wait"
)

const (
	// slack is garbage that a busy process may keep. Without it a small live heap
	// is collected dozens of times a second.
	slack = 64 << 20
	// A process that allocates less than quietBytes in quietFor is quiet.
	quietBytes = 32 << 20
	quietFor   = 5 * time.Second
)

// tendHeap trades memory for fewer collections under load, and gives that memory
// back once the process is quiet, which Go alone takes minutes to do.
func tendHeap(ctx context.Context) {
	// Never touched, so it counts as live and takes no memory.
	ballast := make([]byte, slack)
	defer runtime.KeepAlive(ballast)
	allocated := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	last := allocated()
	for released := last; wait.For(ctx, quietFor); {
		now := allocated()
		if now-last < quietBytes && now-released > slack {
			debug.FreeOSMemory()
			released = now
		}
		last = now
	}
}
