package worker

import (
	"net/http"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/schedule"
	"respool/internal/testkit"
)

func answer(c *testkit.Call) {
	c.Say("one")
	c.Finish("stop", 3)
}

func TestARepeatedAssignmentRunsOnceAndOutlastsAStop(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	f := newFixture(t, "vllm", func(c *testkit.Call) {
		c.Await(gate)
		answer(c)
	})
	f.assign("a", false)
	f.assign("a", false)
	f.awaitStage("a", schedule.Starting)
	f.stop()
	f.awaitHealth(schedule.Down)
	f.assign("b", false)
	f.awaitStage("b", schedule.Declined)
	close(gate)

	require.Equal(t, "text finish usage done", f.awaitClose("a"))
	run := f.awaitStage("a", schedule.Ended)
	require.Equal(t, 3, run.OutputTokens)
	require.Equal(t, new(5), run.PromptTokens)
	require.Len(t, f.engine.Calls(), 1)
}

func TestHowAFailureCloses(t *testing.T) {
	t.Parallel()
	refuse := func(status int, body string) func(*testkit.Call) {
		return func(c *testkit.Call) { c.Refuse(status, body) }
	}
	event := func(c *testkit.Call) {
		c.Raw("data: {\"error\":{\"code\":503,\"message\":\"full\"}}\n\ndata: [DONE]\n\n")
	}
	afterOutput := func(c *testkit.Call) {
		c.Say("one")
		event(c)
	}
	for name, c := range map[string]struct {
		script                 func(*testkit.Call)
		alone, withAlternative string
	}{
		"500":                  {refuse(500, "no"), "error eof", "error released engine_fault"},
		"404":                  {refuse(404, "no"), "refused eof", "error released engine_fault"},
		"401":                  {refuse(401, "no"), "refused eof", "error released engine_fault"},
		"a hang-up":            {(*testkit.Call).Drop, "broken", "released engine_fault"},
		"400":                  {refuse(400, "no"), "refused eof", "refused eof"},
		"an overflow as 503":   {refuse(503, "the prompt exceeds the context length"), "refused eof", "refused eof"},
		"429":                  {refuse(429, "no"), "error released busy", "error released busy"},
		"529":                  {refuse(529, "no"), "error released busy", "error released busy"},
		"503 in an event":      {event, "error released busy", "error released busy"},
		"that after an answer": {afterOutput, "text error done", "text error done"},
		"loading":              {refuse(503, "Loading model"), "released", "released"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for hasAlternative, want := range map[bool]string{false: c.alone, true: c.withAlternative} {
				f := newFixture(t, "vllm", c.script)
				f.assign("a", hasAlternative)
				require.Equal(t, want, f.awaitClose("a"))
			}
		})
	}
}

func TestARequestThatTakesItsEngineDownIsCharged(t *testing.T) {
	t.Parallel()
	engine := make(chan *testkit.Engine, 1)
	f := newFixture(t, "vllm", func(c *testkit.Call) {
		(<-engine).Loading.Store(true)
		c.Drop()
	})
	engine <- f.engine
	f.assign("a", true)
	require.Equal(t, "broken", f.awaitClose("a"))
	f.awaitHealth(schedule.Down)
}

func TestASickEngineIsAnnouncedWithItsModelsUntilItRecovers(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "vllm", func(c *testkit.Call) {
		if c.Number < 3 {
			c.Refuse(http.StatusInternalServerError, "a secret of the prompt")
			return
		}
		answer(c)
	})
	announced := func(want events.EngineState) {
		want.URL, want.Kind, want.Models, want.OfferedSlots = f.engine.URL, "vllm", []string{testkit.Model}, 4
		f.until("the engine is announced as "+want.Health, func() bool {
			return f.announcement.TakesOrders && string(events.JSON(f.announcement.Engines[0])) == string(events.JSON(want))
		})
	}
	for _, id := range []string{"a", "b", "c"} {
		f.assign(id, true)
	}
	announced(events.EngineState{Health: "on_trial", Reason: "HTTP 500", Slots: 1})
	f.assign("d", true)
	announced(events.EngineState{Health: "up", Slots: 4})
}

func TestAPauseFreesTheSlotOrIsRefused(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	f := newFixture(t, "llamacpp", func(c *testkit.Call) {
		switch c.Last("user") {
		case "answering":
			c.Say("One", " two")
		case "calling":
			c.ToolCall(0, "f", "{")
		}
		if c.Await(gate) {
			c.Finish("stop", 3)
		}
	})
	for _, id := range []string{"silent", "answering", "calling"} {
		f.assign(id, false)
	}
	f.until("all have begun", func() bool {
		return len(f.engine.Calls()) == 3 && len(f.deltas["answering"]) == 3 && len(f.deltas["calling"]) == 2
	})
	for id, want := range map[string]string{"silent": "released paused", "answering": "text text released paused"} {
		f.pause(id)
		require.Equal(t, want, f.awaitClose(id))
		f.awaitStage(id, schedule.Ended)
	}
	for _, call := range f.engine.Calls() {
		if call.Last("user") != "calling" {
			testkit.Receive(t, "the hang-up", call.Gone)
		}
	}

	f.pause("calling")
	f.until("the pause is refused", func() bool { return f.runs["calling"].CannotPause })
	close(gate)
	require.Equal(t, "call finish usage done", f.awaitClose("calling"))
}

func TestAPauseThatComesBeforeAFurtherAttemptsPromptWaitsForIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "llamacpp", func(c *testkit.Call) { c.Await(make(chan struct{})) })
	job := jobOf("resumed")
	job.Attempt = 2
	f.projector.SendOrders("w", &schedule.Orders{Assign: []schedule.Assignment{{Job: job}}, Pause: []schedule.Key{schedule.KeyOf(&job)}})
	require.Equal(t, "released paused", f.awaitClose("resumed"))
}

func TestJobsArePulledOnlyForAProjectorOfTheFirstRelease(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "vllm", answer)
	_, err := f.projector.EnsureQueue(t.Context(), 1)
	require.NoError(t, err)
	f.projector.Dispatch(jobOf("queued"))
	var seen uint64
	f.until("a report", func() bool {
		seen = f.report.Number
		return true
	})
	f.until("two more reports", func() bool { return f.report.Number >= seen+2 })
	require.Empty(t, f.engine.Calls())

	// Such a projector answers with an empty body.
	conn, err := nats.Connect(testkit.NATS(t))
	require.NoError(t, err)
	defer conn.Close()
	f.announcements.Cancel()
	_, err = conn.Subscribe(f.namespace+".models", func(msg *nats.Msg) { _ = msg.Respond(nil) })
	require.NoError(t, err)
	require.Equal(t, "text finish usage done", f.awaitClose("queued"))
	f.awaitStage("queued", schedule.Ended)
}

func TestAModelLacksOnlyWhatAllOfItsEnginesLack(t *testing.T) {
	first := events.Model{Name: "m", Lacks: []events.Feature{events.FeatureImages, events.FeatureTools}}
	second := events.Model{Name: "m", Lacks: []events.Feature{events.FeatureFormat, events.FeatureTools}}
	require.Equal(t, []events.Model{{Name: "m", Lacks: []events.Feature{events.FeatureTools}}}, withModel(withModel(nil, first), second))
	require.Equal(t, events.FeatureImages, first.Lacks[0])
}
