package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// An unstreamed response's tokens gather at the worker. A reader that attaches all the same must get them while the engine is silent.
func TestAnUnstreamedResponseCanBeFollowedWhileItRuns(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	server, _, fleet := serve(t, func(call *testkit.Call) {
		call.Say("one ", "two ", "three ")
		if call.Await(gate) {
			call.Say("four")
			call.Finish("stop", 4)
		}
	})
	created := make(chan rig.Reply, 1)
	go func() { created <- server.Do("POST", "/v1/responses", rig.Ask("count")) }()
	testkit.Until(t, "the response is accepted", func() bool {
		return testkit.Query[int](t, fleet.DatabaseURL, `SELECT count(*) FROM responses`) == 1
	})

	stream := server.Replay(testkit.Query[string](t, fleet.DatabaseURL, `SELECT id FROM responses`))
	for seen := ""; !strings.Contains(seen, "three"); {
		event, err := stream.Next()
		require.NoError(t, err)
		seen = string(event.Data)
	}
	close(gate)
	assert.Equal(t, "one two three four", stream.End().Output[0].Text())
	assert.Contains(t, string((<-created).Body), "one two three four")
}
