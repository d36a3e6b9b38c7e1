package chaos

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// The lease is an hour, so work moves only when a stopping process hands it over.
// A worker's drain timeout is too short for its responses to finish, so it must hand them over too.
func TestRollingRestartFailsNoResponse(t *testing.T) {
	f := startFleet(t, map[string][]string{projector: {"--lease", "1h"}, worker: {"--drain-timeout", "100ms"}})
	load := startLoad(f)
	for _, m := range f.members {
		f.awaitWork()
		m.Stop()
		if strings.HasPrefix(m.name, projector) {
			f.awaitSpread(replicas - 1)
		}
		m.Relaunch()
		m.AwaitReady()
		f.awaitSpread(replicas)
	}
	f.awaitWork()

	third := f.launch(projector, replicas, []string{"--lease", "1h"})
	f.awaitSpread(replicas + 1)
	third.Stop()
	f.awaitSpread(replicas)

	sum, err := check(f.settle(load.finish(1)))
	require.NoError(t, err)
	require.Zero(t, sum.Interrupted, "an executor that is told to stop lets its calls finish")
	require.Positive(t, f.count(func(e *engine) int64 { return e.continued.Load() }), "no worker handed a generation over")
}
