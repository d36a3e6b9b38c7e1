package dispatch

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// occupy fills a slot with a run that is never paused, so that what follows has to queue.
func occupy(client *rig.Client, board *switchboard) *manualCall {
	client.T.Helper()
	client.Stream(rig.Ask("blocker", streamed))
	return board.expect("blocker")
}

func TestTiersAreServedInOrderAndNamed(t *testing.T) {
	t.Parallel()
	board := newSwitchboard(t)
	d := serve(t, 1, board.engines("vllm"))
	blocker := occupy(d.Client, board)

	d.Create(rig.Ask("within 8h", background, `"background_options":{"completion_window":"8h"}`))
	flexID := d.Create(rig.Ask("flex", background, flex)).ID
	backgroundID := d.Create(rig.Ask("background", background)).ID
	interactive := d.Stream(rig.Ask("interactive", streamed)).Until(events.ResponseCreated)
	urgent := d.Stream(rig.Ask("priority", streamed, priority)).Until(events.ResponseCreated)
	d.Create(rig.Ask("within 2h", background, `"background_options":{"completion_window":"2h"}`))
	blocker.finish("ok")

	require.Equal(t, []string{"priority", "interactive", "background", "within 2h", "within 8h", "flex"}, board.answer(6))
	require.Equal(t, "priority", urgent.End().ServiceTier)
	require.Equal(t, "default", interactive.End().ServiceTier)
	require.Equal(t, "default", d.Settled(backgroundID).ServiceTier)
	require.Equal(t, "flex", d.Settled(flexID).ServiceTier)
}

func TestAnInterruptedStreamGoesBeforeTheBacklog(t *testing.T) {
	t.Parallel()
	board := newSwitchboard(t)
	d := serve(t, 1, board.engines("llamacpp"))
	stream := d.Stream(rig.Ask("stream", streamed))
	first := board.expect("stream")
	first.say("one")
	stream.Until(events.TextDelta)
	backlog := enqueue(d.Client, "urgent", 4, priority)

	first.drop()
	board.expect("stream").finish("one", " two")
	requireAnswer(t, "one two", stream.End())
	require.Equal(t, []string{"urgent0", "urgent1", "urgent2", "urgent3"}, board.answer(len(backlog)))
	requireAllOK(d.Client, backlog)
}

// clientOf makes a key for a tenant.
func (d deployment) clientOf(tenant string) *rig.Client {
	key := strings.TrimSpace(d.fleet.Run("keys", "create", "--tenant", tenant).Stdout)
	return d.With("Authorization", "Bearer "+key)
}

func TestOneTenantsBacklogDoesNotKeepAnotherOut(t *testing.T) {
	t.Parallel()
	board := newSwitchboard(t)
	d := serve(t, 1, board.engines("vllm"), "--max-queue", "10")
	greedy, modest := d.clientOf("greedy"), d.clientOf("modest")
	blocker := occupy(greedy, board)
	backlog := enqueue(greedy, "greedy", 10)
	testkit.Until(t, "the greedy tenant's queue is full", func() bool {
		return greedy.Do(http.MethodPost, "/v1/responses", rig.Ask("one more", background)).Status == http.StatusTooManyRequests
	})

	single := enqueue(modest, "modest", 1)
	blocker.finish("ok")
	require.Contains(t, board.answer(2), "modest0")
	requireAllOK(modest, single)
	require.False(t, greedy.Get(backlog[len(backlog)-1]).Status.Ended())
}

func TestTenantsShareTokensByWeight(t *testing.T) {
	t.Parallel()
	board := newSwitchboard(t)
	fleet := rig.NewFleet(t)
	require.Zero(t, fleet.Run("migrate").Code)
	set := fleet.Run("tenants", "set", "heavy", "--weight", "2")
	require.Zero(t, set.Code, set.Stderr)
	engine := board.engines("vllm")[0]
	d := deployment{Process: fleet.Start("serve", "--engine", engine.URL, "--concurrency", "1", "--drain-timeout", "0s"), fleet: fleet}
	heavy, light := d.clientOf("heavy"), d.clientOf("light")
	blocker := occupy(heavy, board)
	enqueue(heavy, "heavy", 14)
	enqueue(light, "light", 14)
	blocker.finish("ok")

	// Twice the weight and answers of half the length make four responses to one.
	lengths := map[bool]int{true: 500, false: 1000}
	heavyTurns := 0
	for range 15 {
		call := board.next()
		isHeavy := strings.HasPrefix(call.input, "heavy")
		call.finishAfter(lengths[isHeavy]-1, "ok")
		if isHeavy {
			heavyTurns++
		}
	}
	require.InDelta(t, 12, heavyTurns, 1)
}

func TestANewDispatcherKeepsTheBacklogsOrder(t *testing.T) {
	t.Parallel()
	board, fleet := newSwitchboard(t), rig.NewFleet(t)
	first := fleet.Start("projector")
	fleet.Start("projector")
	api := fleet.Start("api", "--drain-timeout", "0s")
	fleet.Start("worker", "--engine", board.engines("vllm")[0].URL, "--concurrency", "1")
	blocker := occupy(api.Client, board)
	ids := slices.Concat(enqueue(api.Client, "flex", 2, flex), enqueue(api.Client, "plain", 2), enqueue(api.Client, "urgent", 2, priority))
	blocker.finish("ok")
	running := board.expect("urgent0")

	require.Contains(t, string(first.Do(http.MethodGet, "/metrics", "").Body), "\nrespool_dispatcher 1\n")
	first.Kill()
	ids = append(ids, enqueue(api.Client, "late", 1)...)
	running.finish("ok")
	require.Equal(t, []string{"urgent1", "plain0", "plain1", "late0", "flex0", "flex1"}, board.answer(6))
	requireAllOK(api.Client, ids)
}
