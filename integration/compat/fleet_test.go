package compat

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
	"respool/projector/fold"
)

// newMixedFleet returns one database and NATS namespace twice: to run the current binary on, and to run the released one.
// The current binary has migrated the database, so released processes start as they do when they restart during an upgrade.
func newMixedFleet(t *testing.T) (current, released *rig.Fleet) {
	binary := releasedBinary(t)
	current = rig.NewFleet(t)
	migrated := current.Run("migrate")
	require.Zero(t, migrated.Code, migrated.Stderr)
	return current, current.Using(binary)
}

// requireCleanAuditOfAll audits every response with the current binary.
func requireCleanAuditOfAll(t *testing.T, current *rig.Fleet) {
	t.Helper()
	requireCleanAudit(t, current, testkit.Query[int](t, current.DatabaseURL, `SELECT count(*) FROM responses`))
}

func TestTheReleasedAPIAndWorkerBesideTheCurrentProjector(t *testing.T) {
	t.Parallel()
	current, released := newMixedFleet(t)
	checkRoles(t, current, released, released)
	requireCleanAuditOfAll(t, current)
}

func TestTheCurrentAPIAndWorkerBesideTheReleasedProjector(t *testing.T) {
	t.Parallel()
	current, released := newMixedFleet(t)
	checkRoles(t, released, current, current)
	requireCleanAuditOfAll(t, current)
}

// Here the responses have the newest fold version, of which the worker knows nothing.
func TestTheReleasedWorkerBesideTheCurrentAPIAndProjector(t *testing.T) {
	t.Parallel()
	current, released := newMixedFleet(t)
	checkRoles(t, current, current, released)
	require.Equal(t, fold.Newest, testkit.Query[int](t, current.DatabaseURL, `SELECT min(fold_version) FROM responses`))
	requireCleanAuditOfAll(t, current)
}

// checkRoles runs each role from the release given, and uses every message that they exchange.
func checkRoles(t *testing.T, forProjector, forAPI, forWorkers *rig.Fleet) {
	// The lease is how long the killed worker's responses wait.
	forProjector.Start("projector", "--lease", "4s")
	api := forAPI.Start("api")
	engine, flags := workerFlags(t, nil)
	worker := forWorkers.Start("worker", flags...)
	run := func(name string, test func(*testing.T, *rig.Client)) {
		t.Run(name, func(t *testing.T) { test(t, api.For(t)) })
	}

	run("a stream equals its replay", func(t *testing.T, c *rig.Client) {
		for _, input := range []string{askThought, askLongAnswer} {
			live := c.Stream(rig.Ask(input, streamed, encrypted))
			response := live.End()
			require.Equal(t, events.Completed, response.Status)
			require.Equal(t, response, c.Get(response.ID))
			replay := c.Replay(response.ID)
			replay.End()
			require.Equal(t, live.Seen, replay.Seen)
		}
	})

	run("background", func(t *testing.T, c *rig.Client) {
		queued := c.Create(rig.Ask("hello", background))
		require.Equal(t, events.Queued, queued.Status)
		require.Equal(t, ending{events.Completed, []string{"message completed ok"}}, endingOf(c.Settled(queued.ID)))
		require.Contains(t, c.Settled(c.Create(rig.Ask(askRefusal, background)).ID).Error.Message, "The script says no.")
	})

	run("a cancel ends the response and frees the engine", func(t *testing.T, c *rig.Client) {
		stream := c.Stream(rig.Ask(askHalfAnswer, streamed, background)).Until(events.TextDelta)
		cancelled := rig.OK[*events.Response](c, "POST", "/v1/responses/"+stream.ID()+"/cancel", "")
		require.Equal(t, cancelledAnswer, endingOf(cancelled))
		require.Equal(t, cancelled, stream.End())
		calls := engine.Calls()
		testkit.Receive(t, "the worker to hang up on the engine", calls[len(calls)-1].Gone)
	})

	run("tool calls", func(t *testing.T, c *rig.Client) {
		calls := c.Create(rig.Ask(askCalls, tideTool))
		want := []string{`function_call completed tide{"port":"Brest"}`, `function_call completed tide{"port":"Cork"}`}
		require.Equal(t, ending{events.Completed, want}, endingOf(calls))
		answered := c.Create(rig.Ask("", tideTool, previous(calls.ID), toolOutputs(calls)))
		require.Equal(t, ending{events.Completed, []string{"message completed It is high."}}, endingOf(answered))

		require.Equal(t, wholeRawCall, endingOf(c.Create(rig.Ask(askRawCall, rawModel, tideTool))))
		cut := ending{events.Incomplete, []string{"message completed Looking.", `function_call incomplete tide{"po`}}
		require.Equal(t, cut, endingOf(c.Create(rig.Ask(askCutCall, tideTool))))
	})

	run("a prompt that is fetched in pieces", func(t *testing.T, c *rig.Client) {
		// A prompt over 64 KiB is not sent with the acknowledgement, and a piece has at most 512 KiB.
		prompt := strings.Repeat("0123456789", 60_000)
		require.Equal(t, events.Completed, c.Create(rig.Ask(prompt)).Status)
		require.True(t, lastMessages(engine)[0] == "user: "+prompt, "the prompt changed")
	})

	run("a killed worker's responses go on, and their streams resume", func(t *testing.T, c *rig.Client) {
		paused := beginPaused(c)
		worker.Kill()
		forWorkers.Start("worker", flags...)
		require.Equal(t, wholeAnswer, endingOf(c.Resume(paused.answer).End()))
		require.Equal(t, wholeThought, endingOf(c.Resume(paused.thought).End()))
		require.Equal(t, wholeRawCall, endingOf(c.Resume(paused.rawCall).End()))
		require.Equal(t, lostCall, endingOf(c.Resume(paused.call).End()))
	})
}

// pausedStreams are responses whose engine waits at its gate, each in the middle of another kind of item.
type pausedStreams struct{ answer, thought, call, rawCall *rig.Stream }

func beginPaused(c *rig.Client) pausedStreams {
	return pausedStreams{
		answer:  c.Stream(rig.Ask(askHalfAnswer, streamed, background)).Until(events.TextDelta),
		thought: c.Stream(rig.Ask(askHalfThought, streamed, background, encrypted)).Until(events.ReasoningDelta),
		call:    c.Stream(rig.Ask(askHalfCall, streamed, background, tideTool)).Until(events.ArgumentsDelta),
		rawCall: c.Stream(rig.Ask(askHalfRawCall, streamed, background, rawModel, tideTool)).Until(events.ArgumentsDelta),
	}
}

func TestTheCurrentProjectorTakesOverFromTheReleasedOne(t *testing.T) {
	t.Parallel()
	current, released := newMixedFleet(t)
	checkTakeover(t, released, current)
	requireCleanAuditOfAll(t, current)
}

// An upgrade that is rolled back does this.
func TestTheReleasedProjectorTakesOverFromTheCurrentOne(t *testing.T) {
	t.Parallel()
	current, released := newMixedFleet(t)
	checkTakeover(t, current, released)
	requireCleanAuditOfAll(t, current)
}

// checkTakeover runs projectors of two releases side by side, and stops one in the middle of its responses.
// The API and the worker are of the release that leaves.
func checkTakeover(t *testing.T, leaving, staying *rig.Fleet) {
	// No lease ends during the test, so a partition moves only when its projector gives it up.
	leaver := leaving.Start("projector", "--lease", "1h")
	leaverName := testkit.Query[string](t, leaving.DatabaseURL, `SELECT name FROM projectors`)
	staying.Start("projector", "--lease", "1h")
	testkit.Until(t, "each projector holds half of the partitions", func() bool {
		const halves = `SELECT count(owner) = count(*) AND 2 * count(*) FILTER (WHERE owner = $1) = count(*) FROM partitions`
		return testkit.Query[bool](t, leaving.DatabaseURL, halves, leaverName)
	})
	api := leaving.Start("api")
	gate := make(chan struct{})
	engine, flags := workerFlags(t, gate, "--concurrency", "256")
	leaving.Start("worker", flags...)

	// A response's partition is random. More are begun until the leaver has one of each kind, and the other projector has some too.
	var sets []pausedStreams
	const spread = `
		SELECT count(DISTINCT number % 4) FILTER (WHERE owner = $1) = 4 AND bool_or(owner <> $1)
		FROM unnest($2::text[]) WITH ORDINALITY AS begun (response_id, number)
		JOIN live USING (response_id) JOIN partitions ON id = partition`
	var ids []string
	for len(sets) == 0 || !testkit.Query[bool](t, leaving.DatabaseURL, spread, leaverName, ids) {
		set := beginPaused(api.Client)
		sets = append(sets, set)
		ids = append(ids, set.answer.ID(), set.thought.ID(), set.call.ID(), set.rawCall.ID())
	}

	leaver.Stop()
	close(gate)
	wholeCall := ending{events.Completed, []string{`function_call completed tide{"port":"Brest"}`}}
	for _, set := range sets {
		require.Equal(t, wholeAnswer, endingOf(set.answer.End()))
		require.Equal(t, wholeThought, endingOf(set.thought.End()))
		require.Equal(t, wholeCall, endingOf(set.call.End()))
		require.Equal(t, wholeRawCall, endingOf(set.rawCall.End()))
	}
	require.Len(t, engine.Calls(), len(ids), "a change of projector must not interrupt the engine")
}
