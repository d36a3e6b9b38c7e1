package sim

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func mustRun(t *testing.T, s Simulation) *Report {
	t.Helper()
	report, err := s.Run(func(int) {})
	require.NoError(t, err, "repeat it with: scripts/simulate --seed %d --responses %d", s.Seed, s.Responses)
	return report
}

func TestTheDigestDependsOnTheSeedAlone(t *testing.T) {
	t.Parallel()
	s := Simulation{Seed: 7, Responses: 600}
	first := mustRun(t, s)
	require.Equal(t, 600, first.Endings.Total())
	require.Equal(t, first, mustRun(t, s))

	s.Seed++
	require.NotEqual(t, first.Digest, mustRun(t, s).Digest)
}

func TestAnEpisodeIsTheSameWhenItIsTraced(t *testing.T) {
	t.Parallel()
	s := Simulation{Seed: 7, Responses: 100}
	plain, err := s.RunEpisode(1)
	require.NoError(t, err)

	var trace strings.Builder
	s.Trace = &trace
	traced, err := s.RunEpisode(1)
	require.NoError(t, err)
	require.Equal(t, plain, traced)
	require.Contains(t, trace.String(), " commits resp_")
}
