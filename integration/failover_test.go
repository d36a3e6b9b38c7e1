package integration

import (
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestADeadWorkerIsReplacedWithoutItsTimeout(t *testing.T) {
	t.Parallel()
	engine, fleet := testkit.NewEngine(t, "vllm", hangsOnce), rig.NewFleet(t)
	fleet.Start("projector", "--worker-timeout", "1h")
	api := fleet.Start("api")
	worker := fleet.Start("worker", "--engine", engine.URL)
	stream := api.Stream(rig.Ask("hi", streamed)).Until(events.TextDelta)

	worker.Kill()
	fleet.Start("worker", "--engine", engine.URL)
	require.Equal(t, []string{"message completed one two"}, testkit.Outline(stream.End().Output))
}

func TestAWorkerThatDiedWithItsProjectorIsReplacedWithoutItsTimeout(t *testing.T) {
	t.Parallel()
	engine, fleet := testkit.NewEngine(t, "vllm", hangsOnce), rig.NewFleet(t)
	server := fleet.Start("serve", "--engine", engine.URL, "--worker-timeout", "1h")
	stream := server.Stream(rig.Ask("hi", streamed, background)).Until(events.TextDelta)

	server.Kill()
	successor := fleet.Start("serve", "--engine", engine.URL, "--worker-timeout", "1h")
	require.Equal(t, []string{"message completed one two"}, testkit.Outline(successor.Resume(stream).End().Output))
}

func TestAPauseInterruptsNoResponse(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	engine, fleet := testkit.NewEngine(t, "scripted", sayAround(gate)), rig.NewFleet(t)
	projector, standby := fleet.Start("projector"), fleet.Start("projector")
	api := fleet.Start("api")
	worker := fleet.Start("worker", "--engine", engine.URL)
	stream := api.Stream(rig.Ask("hi", streamed)).Until(events.TextDelta)

	// The pause is longer than the silence after which a worker that is absent is taken for dead.
	const pause = 1700 * time.Millisecond
	for _, paused := range [][]*rig.Process{{worker}, {projector, standby}, {worker, projector, standby, api}} {
		for _, process := range paused {
			process.Signal(syscall.SIGSTOP)
		}
		time.Sleep(pause)
		for _, process := range paused {
			process.Signal(syscall.SIGCONT)
		}
	}
	close(gate)
	require.Equal(t, []string{"message completed one two"}, testkit.Outline(stream.End().Output))
	require.Len(t, engine.Calls(), 1)
}

func TestASlowCommitDoesNotLoseTheLease(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	engine, fleet := testkit.NewEngine(t, "scripted", sayAround(gate)), rig.NewFleet(t)
	server := fleet.Start("serve", "--engine", engine.URL)
	stream := server.Stream(rig.Ask("hi", streamed)).Until(events.TextDelta)
	holds := func(condition string) func() bool {
		return func() bool { return testkit.Query[bool](t, fleet.DatabaseURL, "SELECT "+condition) }
	}

	blocker, err := pgx.Connect(t.Context(), fleet.DatabaseURL)
	require.NoError(t, err)
	defer blocker.Close(t.Context())
	_, err = blocker.Exec(t.Context(), `BEGIN; LOCK log_hot IN SHARE MODE`)
	require.NoError(t, err)
	close(gate)
	testkit.Until(t, "the blocked projector has missed its renewals, and is still alive",
		holds(`(SELECT max(expires_at) < now() FROM partitions) AND (SELECT max(expires_at) > now() FROM projectors)`))

	_, err = blocker.Exec(t.Context(), `ROLLBACK`)
	require.NoError(t, err)
	require.Equal(t, []string{"message completed one two"}, testkit.Outline(stream.End().Output))
}
