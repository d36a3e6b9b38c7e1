package app

import (
	"context"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const mib = 1 << 20

// useGOGC starts a test as a process with that variable and that percentage would start.
func useGOGC(t *testing.T, variable string, percent int) {
	t.Setenv("GOGC", variable)
	before := debug.SetGCPercent(percent)
	t.Cleanup(func() { debug.SetGCPercent(before) })
}

func TestAUsersGOGCIsLeftAlone(t *testing.T) {
	useGOGC(t, "50", 50)
	tuneGC(t.Context())
	require.EqualValues(t, 50, readMetric("/gc/gogc:percent"))
}

func TestTheHeapGoalFollowsTheLiveHeap(t *testing.T) {
	useGOGC(t, "", 100)
	tuneGC(t.Context())
	for _, size := range []int{0, 16 * mib, 256 * mib, 0} {
		live := make([]byte, size)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			runtime.GC()
			want := 2*readMetric("/gc/heap/live:bytes") + heapSlack
			assert.InDelta(c, want, readMetric("/gc/heap/goal:bytes"), 8*mib)
		}, 30*time.Second, 10*time.Millisecond, "with %d MiB live", size/mib)
		runtime.KeepAlive(live)
	}
}

func TestAUsersMemoryLimitBoundsTheHeapGoal(t *testing.T) {
	useGOGC(t, "", 100)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(48 * mib))
	tuneGC(t.Context())
	require.Less(t, readMetric("/gc/heap/goal:bytes"), uint64(48*mib))
}

func TestTheMemoryLimitRisesAboveALargeLiveHeap(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	const floor = 160 * mib
	limitMemory(ctx, floor)
	for _, test := range []struct{ live, limit int }{{0, floor}, {256 * mib, 320*mib + heapSlack}, {0, floor}} {
		live := make([]byte, test.live)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			runtime.GC()
			assert.InDelta(c, test.limit, debug.SetMemoryLimit(-1), 16*mib)
		}, 30*time.Second, 10*time.Millisecond, "with %d MiB live", test.live/mib)
		runtime.KeepAlive(live)
	}
}

func TestAUsersGOMEMLIMITIsLeftAlone(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "1GiB")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(1024 * mib))
	limitMemory(t.Context(), 160*mib)
	require.EqualValues(t, 1024*mib, debug.SetMemoryLimit(-1))
}
