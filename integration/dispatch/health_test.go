package dispatch

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
	"respool/internal/wait"
)

func TestASickEngineIsTakenOutAndFailsNoResponse(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*testkit.Call){
		"500":     func(call *testkit.Call) { call.Refuse(http.StatusInternalServerError, "CUDA error") },
		"404":     func(call *testkit.Call) { call.Refuse(http.StatusNotFound, "Not Found") },
		"hang-up": (*testkit.Call).Drop,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var recovered atomic.Bool
			var failed sync.Map
			var failedTwice atomic.Int64
			sick := testkit.NewEngine(t, "vllm", func(call *testkit.Call) {
				if recovered.Load() {
					sayOK(call)
					return
				}
				if _, again := failed.LoadOrStore(call.Last("user"), true); again {
					failedTwice.Add(1)
				}
				fail(call)
			})
			gate := make(chan struct{})
			d := serve(t, 2, []*testkit.Engine{sick, testkit.NewEngine(t, "vllm", sayOKAfter(gate))})

			// The healthy engine is full, so only the sick one has slots to offer.
			ids := enqueue(d.Client, "job", 16)
			d.awaitState(sick, "out", "on trial")
			close(gate)
			requireAllOK(d.Client, ids)
			require.Zero(t, failedTwice.Load(), "a retry went back to the engine that had failed it")

			recovered.Store(true)
			testkit.Until(t, "a trial has brought the engine back", func() bool {
				requireAnswer(t, "ok", d.Create(rig.Ask(testkit.Name())))
				return strings.Contains(d.statusOf(sick), sick.URL+" up")
			})
		})
	}
}

func TestBeingTurnedAwayCostsNoTry(t *testing.T) {
	t.Parallel()
	// A response that was charged for each would fail at the fourth.
	const refusals = 4
	statuses := []int{http.StatusTooManyRequests, http.StatusServiceUnavailable}
	engine := testkit.NewEngine(t, "vllm", func(call *testkit.Call) {
		if call.Number < refusals {
			call.TurnAway(statuses[call.Number%len(statuses)], "")
			return
		}
		sayOK(call)
	})
	d := serve(t, 4, []*testkit.Engine{engine})
	requireAnswer(t, "ok", d.Stream(rig.Ask("hi", streamed)).End())
	require.Len(t, engine.Calls(), refusals+1)
}

func TestAnEngineGetsNoCallUntilItsRetryAfter(t *testing.T) {
	t.Parallel()
	busy := testkit.NewEngine(t, "vllm", func(call *testkit.Call) { call.TurnAway(http.StatusTooManyRequests, "3600") })
	gate := make(chan struct{})
	d := serve(t, 1, []*testkit.Engine{busy, testkit.NewEngine(t, "vllm", sayOKAfter(gate))})
	ids := enqueue(d.Client, "job", 8)
	d.awaitState(busy, "busy")
	close(gate)
	requireAllOK(d.Client, ids)
	require.Len(t, busy.Calls(), 1)
}

func TestAnEnginesSlotsShrinkToWhatItTakes(t *testing.T) {
	t.Parallel()
	const offered, taken, jobs = 8, 2, 24
	gate, room := make(chan struct{}), make(chan struct{}, taken)
	var turnedAway atomic.Int64
	engine := testkit.NewEngine(t, "vllm", func(call *testkit.Call) {
		select {
		case room <- struct{}{}:
		default:
			turnedAway.Add(1)
			call.TurnAway(http.StatusTooManyRequests, "")
			return
		}
		isOpen := call.Await(gate)
		<-room
		if isOpen {
			sayOK(call)
		}
	})
	d := serve(t, offered, []*testkit.Engine{engine})
	ids := enqueue(d.Client, "job", jobs)
	testkit.Until(t, "the status shows the slots that the engine takes", func() bool {
		return strings.Contains(d.statusOf(engine), fmt.Sprintf(" %d/%d ", taken, taken))
	})
	close(gate)
	requireAllOK(d.Client, ids)
	require.Less(t, turnedAway.Load(), int64(jobs))
}

func TestRequestsThatCrashTheEngineFailAlone(t *testing.T) {
	t.Parallel()
	const killers, bystanders, crashesEach = 2, 4, 3
	tokens := words(20)
	gate := make(chan struct{})
	var engine *testkit.Engine
	engine = testkit.NewEngine(t, "llamacpp", func(call *testkit.Call) {
		input := call.Last("user")
		if strings.HasPrefix(input, "killer") {
			engine.DropAll()
			return
		}
		// Each attempt of a bystander gets one token further, and is still running at the next crash.
		reached := callsByInput(engine)[input]
		call.Say(afterPrefill(call, tokens[:reached])...)
		if call.Await(gate) {
			call.Say(tokens[reached:]...)
			call.Finish("stop", len(afterPrefill(call, tokens)))
		}
	})
	d := serve(t, killers+bystanders, []*testkit.Engine{engine})
	var streams []*rig.Stream
	for i := range bystanders {
		streams = append(streams, d.Stream(rig.Ask(fmt.Sprint("bystander", i), streamed)).Until(events.TextDelta))
	}

	for i, id := range enqueue(d.Client, "killer", killers) {
		require.Equal(t, events.Failed, d.Settled(id).Status)
		require.LessOrEqual(t, callsByInput(engine)[fmt.Sprint("killer", i)], crashesEach)
	}
	close(gate)
	for _, stream := range streams {
		requireAnswer(t, strings.Join(tokens, ""), stream.End())
	}
	d.requireCleanAudit()
}

func TestAnEngineThatSendsNoOutputTimesOut(t *testing.T) {
	t.Parallel()
	noises := map[string]string{
		"comments":     ": ping\n\n",
		"empty deltas": `data: {"choices":[{"index":0,"delta":{"content":""}}]}` + "\n\n",
		"usage":        `data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":0}}` + "\n\n",
	}
	var engine *testkit.Engine
	engine = testkit.NewEngine(t, "vllm", func(call *testkit.Call) {
		input := call.Last("user")
		if callsByInput(engine)[input] > 1 {
			sayOK(call)
			return
		}
		for wait.For(t.Context(), 20*time.Millisecond) && !hasHungUp(call) {
			call.Raw(noises[input])
		}
	})
	d := serve(t, len(noises), []*testkit.Engine{engine}, "--engine-timeout", "1s")
	var ids []string
	for input := range noises {
		ids = append(ids, d.Create(rig.Ask(input, background)).ID)
	}
	requireAllOK(d.Client, ids)
}

func hasHungUp(call *testkit.Call) bool {
	select {
	case <-call.Gone:
		return true
	default:
		return false
	}
}

func TestAnEngineThatIgnoresTheBudgetIsStopped(t *testing.T) {
	t.Parallel()
	board := newSwitchboard(t)
	d := serve(t, 1, board.engines("vllm"))
	stream := d.Stream(rig.Ask("endless", streamed, `"max_output_tokens":16`))
	call := board.expect("endless")
	call.say(words(200)...)

	response := stream.End()
	require.Equal(t, events.Incomplete, response.Status)
	require.EqualValues(t, "max_output_tokens", response.IncompleteDetails.Reason)
	call.awaitHangUp()
	d.requireCleanAudit()
}
