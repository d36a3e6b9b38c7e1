//go:build engines

package engines

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/enginerelay"
	"respool/internal/testkit"
)

// The battery stands in for the worker and the projector. Here the real ones carry the transcript, over NATS and through Postgres.
func TestFailoverAfterEachChunkThroughTheWholeSystem(t *testing.T) {
	t.Parallel()
	address, _ := serve(t, "llama-server", "scripted")
	root, err := url.Parse(address)
	require.NoError(t, err)
	relay, err := enginerelay.Start(root)
	require.NoError(t, err)
	t.Cleanup(relay.Close)
	fleet := rig.NewFleet(t)
	server := fleet.Start("serve", "--engine", relay.URL)

	const tools = `"tools":[{"type":"function","name":"get_tide","parameters":{"type":"object","properties":{"port":{"type":"string"}}}}]`
	request := rig.Ask("Tide?", `"stream":true,"temperature":0`, tools)
	unbroken := relay.Record(0)
	whole := server.Stream(request).End()
	require.Equal(t, events.Completed, whole.Status)
	require.Len(t, whole.Output, 3, "a thought, a message and a call")
	chunks := len(unbroken.Chunks())
	require.Greater(t, chunks, 10)

	for chunk := 1; chunk < chunks; chunk++ {
		recording := relay.Record(chunk)
		response := server.Stream(request).End()
		require.True(t, recording.Broke(), "after chunk %d", chunk)
		require.Equal(t, whole.Status, response.Status, "after chunk %d", chunk)
		require.Equal(t, testkit.Outline(whole.Output), testkit.Outline(response.Output), "after chunk %d", chunk)
		require.Equal(t, whole.Usage.InputTokens, response.Usage.InputTokens, "after chunk %d", chunk)
		require.Equal(t, whole.Usage.OutputTokens, response.Usage.OutputTokens, "after chunk %d", chunk)
	}
	audit := fleet.Run("audit")
	require.Zero(t, audit.Code, audit.Stdout+audit.Stderr)
}
