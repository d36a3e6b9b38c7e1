package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// hangsOnce says "one " and hangs on its first call. On any other it goes on to say "two".
func hangsOnce(call *testkit.Call) {
	if call.Number == 0 {
		sayAround(nil)(call)
		return
	}
	call.Say("one ", "two")
	call.Finish("stop", 2)
}

func TestAStalledEngineIsADeathAndAReloadIsNot(t *testing.T) {
	t.Parallel()
	engine, fleet := testkit.NewEngine(t, "vllm", hangsOnce), rig.NewFleet(t)
	server := fleet.Start("serve", "--engine", engine.URL, "--engine-timeout", "1s", "--alias", "pool.*>=scripted")
	const pool = `"model":"pool.*>","max_output_tokens":9`
	response := server.Create(rig.Ask("hi", pool))
	require.Equal(t, []string{"message completed one two"}, testkit.Outline(response.Output))
	require.Equal(t, 2, response.Usage.OutputTokens)
	first, second := engine.Calls()[0], engine.Calls()[1]
	require.Equal(t, testkit.Model, second.Request.Model)
	require.Contains(t, string(first.Body), `"seed":`)
	require.Equal(t, string(first.Body), string(second.Body), "a short answer is generated again, with the same seed")
	require.Contains(t, string(server.Do("GET", "/metrics", "").Body), `respool_failovers_total{model="pool.*>"} 1`)

	engine.Loading.Store(true)
	queued := server.Create(rig.Ask("hi", pool, background))
	server.Stop()
	server.Relaunch()
	server.AwaitReady()
	testkit.Until(t, "status shows the wait", func() bool {
		status := strings.Join(strings.Fields(fleet.Run("status").Stdout), " ")
		return strings.Contains(status, engine.URL+" down") && strings.Contains(status, "pool.*> background 1 0")
	})
	engine.Loading.Store(false)
	require.Equal(t, events.Completed, server.Settled(queued.ID).Status)
}

func TestDraining(t *testing.T) {
	t.Parallel()
	engine, fleet := testkit.NewEngine(t, "vllm", hangsOnce), rig.NewFleet(t)
	// No lease ends during the test, so work moves only when a stopping process hands it over.
	projector := fleet.Start("projector", "--lease", "1h")
	api := fleet.Start("api")
	worker := fleet.Start("worker", "--engine", engine.URL, "--drain-timeout", "0s")
	stream := api.Stream(rig.Ask("hi", streamed, background)).Until(events.TextDelta)

	api.Stop()
	_, err := stream.Next()
	require.ErrorIs(t, err, io.ErrUnexpectedEOF, "a clean close would pass for the end")
	projector.Stop()
	fleet.Start("projector", "--lease", "1h")
	worker.Signal(syscall.SIGTERM)
	fleet.Start("worker", "--engine", engine.URL)
	require.Equal(t, []string{"message completed one two"}, testkit.Outline(fleet.Start("api").Resume(stream).End().Output))
}

func TestQueueLimits(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	server, _, fleet := serve(t, func(call *testkit.Call) {
		if call.Last("user") == "now" || call.Await(gate) {
			sayOK(call)
		}
	}, "--concurrency", "2", "--interactive-slots", "1", "--max-queue", "2", "--retention", "7d")
	running := server.Stream(rig.Ask("slow", background, streamed)).Until(events.ResponseInProgress)
	waiting := []*events.Response{server.Create(rig.Ask("slow", background)), server.Create(rig.Ask("slow", background))}
	full := server.Do("POST", "/v1/responses", rig.Ask("slow", background))
	require.Equal(t, http.StatusTooManyRequests, full.Status)
	require.NotEmpty(t, full.Header.Get("Retry-After"))
	require.Equal(t, events.Completed, server.Create(rig.Ask("now")).Status, "background work leaves room")

	testkit.Exec(t, fleet.DatabaseURL, `UPDATE live SET waiting_since = now() - interval '25 hours' WHERE response_id = $1`, waiting[0].ID)
	require.Contains(t, server.Settled(waiting[0].ID).Error.Message, "No worker took the response within 24h")
	close(gate)
	require.Equal(t, events.Completed, running.End().Status)
	require.Equal(t, events.Completed, server.Settled(waiting[1].ID).Status)
}

func TestRetention(t *testing.T) {
	t.Parallel()
	server, _, fleet := serve(t, func(call *testkit.Call) {
		if call.Last("user") == "now" || call.Await(nil) {
			sayOK(call)
		}
	}, "--retention", "1s")
	running, old := server.Create(rig.Ask("hang", background)), server.Create(rig.Ask("now"))
	testkit.Until(t, "the ended one is erased", func() bool {
		return testkit.Query[int](t, fleet.DatabaseURL, `SELECT count(*) FROM log WHERE response_id = $1`, old.ID) == 0
	})
	require.Equal(t, events.InProgress, server.Get(running.ID).Status)
	server.Do("DELETE", "/v1/responses/"+running.ID, "")
}

func TestABadResponseFailsAlone(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	engine, fleet := testkit.NewEngine(t, "scripted", sayAround(gate)), rig.NewFleet(t)
	projector := fleet.Start("projector")
	api := fleet.Start("api")
	fleet.Start("worker", "--engine", engine.URL)
	begin := func() *rig.Stream { return api.Stream(rig.Ask("hi", streamed, background)).Until(events.TextDelta) }
	healthy, altered, refused := begin(), begin(), begin()

	testkit.Exec(t, fleet.DatabaseURL, `UPDATE log_hot SET deltas = overlay(deltas PLACING 'ONE' FROM position('one ' IN deltas))
		WHERE response_id = $1 AND position('one ' IN deltas) > 0`, altered.ID())
	const refuseCompletion = `ALTER TABLE response_items ADD CHECK (response_id <> '%s' OR status <> 'completed')`
	testkit.Exec(t, fleet.DatabaseURL, fmt.Sprintf(refuseCompletion, refused.ID()))
	projector.Stop()
	close(gate)
	fleet.Start("projector")

	require.Equal(t, []string{"message completed one two"}, testkit.Outline(healthy.End().Output))
	for _, stream := range []*rig.Stream{altered, refused} {
		response := stream.End()
		require.Equal(t, events.Failed, response.Status)
		require.Equal(t, events.Incomplete, response.Output[0].Status)
		require.True(t, strings.HasPrefix(response.Output[0].Text(), "one "))
	}
}

func TestATraceCrossesEveryRole(t *testing.T) {
	t.Parallel()
	const trace = "0123456789abcdef0123456789abcdef"
	var (
		mu    sync.Mutex
		spans string
	)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if strings.Contains(fmt.Sprintf("%x", body), trace) {
			spans += string(body)
		}
	}))
	defer collector.Close()
	engine, fleet := testkit.NewEngine(t, "scripted", sayOK), rig.NewFleet(t)
	var roles []*rig.Process
	for _, args := range [][]string{
		fleet.Args("projector"), fleet.Args("worker", "--engine", engine.URL, "--engine-key", "k"), fleet.Args("api"),
	} {
		roles = append(roles, rig.Launch(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=50"}, args...))
		roles[len(roles)-1].AwaitReady()
	}
	roles[2].With("traceparent", "00-"+trace+"-0123456789abcdef-01").Create(rig.Ask("private words"))
	require.Contains(t, engine.Calls()[0].Header.Get("traceparent"), trace)
	require.Equal(t, "Bearer k", engine.Calls()[0].Header.Get("Authorization"))
	testkit.Until(t, "each role has sent its span", func() bool {
		mu.Lock()
		defer mu.Unlock()
		require.NotContains(t, spans, "private words")
		return strings.Contains(spans, "respool.create") &&
			strings.Contains(spans, "respool.generate") && strings.Contains(spans, "respool.project")
	})
}
