package integration

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
	"respool/projector/fold"
)

func TestAResponseOfANewerFoldVersionWaitsAndDelaysNoOther(t *testing.T) {
	t.Parallel()
	goOn := make(chan struct{})
	database := testkit.Database(t)
	engine := testkit.NewEngine(t, "scripted", sayAround(goOn))
	server := rig.Start(t, "serve", "--database-url", database, "--engine", engine.URL, "--concurrency", "1")

	// The first response has the only slot, while the second gets a version as a newer API would have stamped it.
	first := server.Stream(rig.Ask("first", streamed, background)).Until(events.TextDelta)
	newer := server.Create(rig.Ask("newer", background))
	require.Equal(t, fold.Newest, testkit.Query[int](t, database, `SELECT fold_version FROM responses WHERE id = $1`, newer.ID))
	testkit.Exec(t, database, `UPDATE responses SET fold_version = $2 WHERE id = $1`, newer.ID, fold.Newest+1)
	behind := server.Create(rig.Ask("behind", background))
	close(goOn)

	require.Equal(t, events.Completed, first.End().Status)
	require.Equal(t, events.Completed, server.Settled(behind.ID).Status)
	require.Contains(t, server.Log(), "leaving responses for a newer projector")
	require.Equal(t, events.Queued, server.Get(newer.ID).Status)

	// To the projector, this is the same as having been upgraded.
	testkit.Exec(t, database, `UPDATE responses SET fold_version = $2 WHERE id = $1`, newer.ID, fold.Newest)
	require.Equal(t, events.Completed, server.Settled(newer.ID).Status)
	require.Len(t, engine.Calls(), 3)
}
