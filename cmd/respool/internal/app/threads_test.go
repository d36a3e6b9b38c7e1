package app

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThreadsAreAddedOnlyWhileAllocationsAreLarge(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	runtime.SetDefaultGOMAXPROCS()
	byDefault := runtime.GOMAXPROCS(0)
	adjustThreads(t.Context(), readAllocations(), false)
	for _, test := range []struct{ size, count, threads int }{{mib, 16, leastThreadsForBulk}, {64, 10_000, byDefault}} {
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			blocks := make([][]byte, test.count)
			for i := range blocks {
				blocks[i] = make([]byte, test.size)
			}
			runtime.GC()
			assert.Equal(c, test.threads, runtime.GOMAXPROCS(0))
		}, 30*time.Second, 10*time.Millisecond, "with allocations of %d bytes", test.size)
	}
}
