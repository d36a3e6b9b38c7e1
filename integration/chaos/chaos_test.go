package chaos

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// maxCutShort is the share of responses that may fail or be cancelled. Without a limit,
// a fleet that gave up at every fault would pass, since a prefix of the right text is accepted.
const maxCutShort = 0.02

func TestChaos(t *testing.T) {
	f := startFleet(t, map[string][]string{projector: {"--lease", lease.String()}, worker: {"--engine-timeout", "2s"}})
	began, random, load := time.Now(), rand.New(rand.NewPCG(*seed, 1<<63)), startLoad(f)
	for _, round := range schedule(f, random, *faults) {
		f.awaitWork()
		t.Logf("%s %v", time.Now().UTC().Format("15:04:05.000"), round)
		f.strike(round, random)
		f.awaitReady()
	}
	f.awaitWork()
	clients := load.finish(*responses)
	sum, err := check(f.settle(clients))
	require.NoError(t, err)

	resumes := 0
	for _, c := range clients {
		resumes += c.resumes
	}
	accepted := sum.Whole + sum.Failed + sum.Cancelled
	stalled := f.count(func(e *engine) int64 { return e.stalled.Load() })
	dropped := f.count(func(e *engine) int64 { return e.dropped.Load() })
	continued := f.count(func(e *engine) int64 { return e.continued.Load() })
	t.Logf("seed %d, %d faults in %s: %d responses %+v", *seed, *faults, time.Since(began).Round(time.Second), accepted, sum)
	t.Logf("%d tries to resume a stream; of the engines' generations %d stalled, %d were dropped and %d went on from an earlier one",
		resumes, stalled, dropped, continued)
	require.GreaterOrEqual(t, accepted, *responses)
	require.LessOrEqual(t, float64(sum.Failed+sum.Cancelled), maxCutShort*float64(accepted), "too many responses were cut short")
	if *faults >= len(kinds) {
		require.Positive(t, continued, "no fault caused a failover")
	}
}
