package integration

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestKillAndRestartOnADataDir(t *testing.T) {
	t.Parallel()
	engine := testkit.NewEngine(t, "scripted", func(call *testkit.Call) {
		switch {
		case call.Last("user") != "hang":
			sayOK(call)
		case call.Number == 1:
			sayAround(nil)(call)
		default:
			call.Say("one ", "two")
			call.Finish("stop", 2)
		}
	})
	args := []string{"serve", "--data-dir", filepath.Join(t.TempDir(), "my data"), "--engine", engine.URL + "/v1/", "--concurrency", "1"}
	server := rig.Start(t, args...)
	finished := server.Stream(rig.Ask("hi", streamed))
	finished.End()
	running := server.Stream(rig.Ask("hang", streamed, background)).Until(events.TextDelta)
	queued := server.Create(rig.Ask("hi", background))
	require.Equal(t, events.Queued, server.Get(queued.ID).Status)

	second := rig.Run(t, "", append(args, "--listen", rig.FreeAddress(t))...)
	require.Equal(t, 1, second.Code)
	require.Contains(t, second.Stderr, "in use by another respool")

	server.Kill()
	server.Relaunch()
	server.AwaitReady()

	replayed := server.Replay(finished.ID())
	replayed.End()
	require.Equal(t, finished.Seen, replayed.Seen)

	require.Equal(t, []string{"message completed one two"}, testkit.Outline(server.Resume(running).End().Output))
	require.Equal(t, []string{"message completed ok"}, testkit.Outline(server.Settled(queued.ID).Output))
	require.Contains(t, server.Log(), "curl "+server.URL+"/v1/responses")
}

func TestTwoEmbeddedBusesCannotShareADatabase(t *testing.T) {
	t.Parallel()
	args := []string{"serve", "--database-url", testkit.Database(t), "--engine", testkit.NewEngine(t, "scripted", sayOK).URL}
	first := rig.Start(t, args...)
	second := rig.Run(t, "", append(args, "--listen", rig.FreeAddress(t))...)
	require.Equal(t, 1, second.Code)
	require.Contains(t, second.Stderr, "--nats-url")
	require.Equal(t, events.Completed, first.Create(rig.Ask("hi")).Status)
}
