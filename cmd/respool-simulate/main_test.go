package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// quickRun is the simulation that every build must pass, and that must catch each planted fault.
var quickRun = []string{"--seed", "1", "--responses", "20000"}

// build compiles the simulator as scripts/simulate does.
func build(t *testing.T, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "simulate")
	args := append([]string{"build", "-race=false", "-o", binary}, flags...)
	output, err := exec.CommandContext(t.Context(), "go", append(args, ".")...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return binary
}

func simulate(t *testing.T, binary string, args ...string) (string, error) {
	output, err := exec.CommandContext(t.Context(), binary, args...).Output()
	return string(output), err
}

func TestAQuickSeedKeepsThePromisesAndReachesEveryPath(t *testing.T) {
	output, err := simulate(t, build(t), quickRun...)
	require.NoError(t, err, output)
	require.Regexp(t, `\nok: 20000 responses under \d+ faults .* digest [0-9a-f]{64}\n$`, output)
	for _, reached := range []string{
		"completed by rule finished", "incomplete by rule length", "incomplete by rule budget_spent", "cancelled by rule cancelled",
		"failed by rule lost", "failed by rule abandoned",
		"dropped", "repeated", "delayed behind later ones",
		"a commit arrives after it was given up", "a commit loses its reply", "a projector freezes", "a projector crashes",
		"a worker crashes", "the network splits",
		"attempts that continued earlier text", "commits that lost to a cancel", "commits that the fence refused",
		"deltas merged into the next one's event", "logs sealed after their end", "prompts fetched",
		"silent workers found absent", "silent workers found present", "loads that left responses out",
		"lanes", "doubtful writes that had landed", "doubtful writes that had not landed",
		"pauses of one process for a second", "restarts of NATS that the projectors notice first",
		"an engine is sick", "an engine is busy", "a request crashes its engine", "failures that were put down to the engine",
		"reports of an engine that is out", "reports of an engine that is on_trial", "requests that a busy engine turned away",
		"runs that were paused", "pauses that were refused", "assignments to a warm engine", "assignments that were declined or repeated",
		"warnings: leaving responses for a newer projector", "warnings: giving up the partitions until NATS answers",
		"failed by rule outcome_unknown", "failed by rule listing_failed", "incomplete by rule out_of_calls", "attempts at a summary",
		"an executor crashes", "an executor freezes just before its calls", "an executor is restarted in good order",
		"a call's connection breaks after the tool has run", "a call runs after it was given up",
		"calls that ran again, and were safe to", "calls that an executor sent after it had lost its attempt",
		"executors that found their attempt over", "steps with as many calls as are made at once",
		"calls whose item says their result", "calls whose item says the tool's error", "calls whose item says that they were not made",
		"calls whose item says that the outcome is unknown", "calls whose item says that the server gave no answer",
	} {
		require.Regexp(t, `(?m)^ +[1-9]\d*  `+regexp.QuoteMeta(reached)+`$`, output)
	}
}
