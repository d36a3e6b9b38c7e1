package dispatcher_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/schedule"
)

func TestWorkGoesToTheLeastLoadedEngine(t *testing.T) {
	f := newFleet(t, 2, 4)
	f.createMany("j", 7)
	f.expect("j0 on a", "j1 on b", "j2 on b", "j3 on a", "j4 on b", "j5 on b")
}

func TestAJobWaitsForACapableEngineAndHoldsUpNoOther(t *testing.T) {
	for name, needsB := range map[string]option{
		"a feature": func(t *schedule.Ticket) { t.Demand.Needs = []events.Feature{events.FeatureImages} },
		"its kind":  interrupted(schedule.Retry{Origin: schedule.Origin{Kind: "scripted", Source: "m"}}),
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 1, 1)
			lesser := schedule.Model{Model: events.Model{Name: "m", Engine: "other", Lacks: []events.Feature{events.FeatureImages}}}
			f.change("a", func(e *engine) { e.Models = []schedule.Model{lesser} })
			f.createMany("picky", 2, needsB)
			f.create("plain")
			f.expect("picky0 on b", "plain on a")
			f.finish("plain", 1)

			f.change("b", func(e *engine) { e.Health, e.Slots = schedule.Down, 0 })
			f.elapse(time.Minute)
			f.expect()

			// With no capable engine left, another one tells the client so.
			f.engine("b").silent = true
			f.elapse(15 * time.Second)
			f.expect()
			f.elapse(10 * time.Second)
			f.expect("picky1 on a")
		})
	}
}

func failedOn(failures int, engines ...string) option {
	return interrupted(schedule.Retry{Failures: failures, Suspected: failures > 0, FailedOn: engines})
}

func TestARetryPrefersAnotherEngine(t *testing.T) {
	for name, c := range map[string]struct {
		failures int
		proven   bool
		waits    bool
	}{
		"the engine has not served anyone since": {failures: 0, proven: false, waits: true},
		"it has, and this is the first failure":  {failures: 1, proven: true, waits: false},
		"it has, but this is the second":         {failures: 2, proven: true, waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 1, 1)
			f.change("a", func(e *engine) { e.Proven = c.proven })
			f.create("first", failedOn(c.failures, "a"))
			f.expect("first on b")
			require.True(t, f.lastAssignment.HasAlternative)

			f.create("second", failedOn(c.failures, "a"))
			if c.waits {
				f.finish("first", 1)
				f.expect("second on b")
				return
			}
			f.expect("second on a")
			require.True(t, f.lastAssignment.InPool)
			require.False(t, f.lastAssignment.HasAlternative)
		})
	}
}

func TestAJobThatEveryEngineHasFailedDoesNotReturnToTheLatest(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.createMany("j", 2)
	f.change("a", func(e *engine) { e.Proven = false })
	f.change("b", func(e *engine) { e.Proven = false })
	f.orders = nil
	f.finish("j0", 1)
	f.create("retry", failedOn(1, "b", "a"))
	f.expect()
	f.finish("j1", 1)
	f.expect("retry on b")
}

func TestARetryWaitsAWhileForAnEngineThatIsRestarting(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.engine("b").silent = true
	f.change("a", func(e *engine) { e.Proven = false })
	f.elapse(2 * time.Second)
	f.create("j")
	f.expect("j on a")
	require.True(t, f.lastAssignment.HasAlternative)

	f.endAttempt("j", schedule.Retry{FailedOn: []string{"a"}})
	f.elapse(10 * time.Second)
	f.expect()
	f.elapse(5 * time.Second)
	f.expect("j on a")
	require.False(t, f.lastAssignment.HasAlternative)
}

func TestAStreamThatMadeProgressDoesNotWaitForAnEngineThatIsRestarting(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.engine("b").silent = true
	f.change("a", func(e *engine) { e.Proven = false })
	f.elapse(2 * time.Second)
	f.create("stream", interrupted(schedule.Retry{FailedOn: []string{"a"}, Origin: schedule.Origin{Kind: "scripted", Source: "m"}}))
	f.expect("stream on a")
}

func TestAnEngineThatIsOutGetsNoWorkUntilItsTrial(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.change("a", func(e *engine) { e.Health, e.Proven = schedule.Out, false })
	f.create("first")
	f.create("stream", interrupted(schedule.Retry{Origin: schedule.Origin{Kind: "scripted", Source: "m"}}))
	f.create("fresh")
	f.expect("first on b")
	f.change("a", func(e *engine) { e.Health = schedule.OnTrial })
	f.expect("fresh on a")
}

func TestAnEngineOnTrialIsTriedUnderALightLoad(t *testing.T) {
	f := newFleet(t, 8, 1)
	f.change("b", func(e *engine) { e.Health, e.Proven = schedule.OnTrial, false })
	f.create("j")
	f.expect("j on b")
}

func TestTheOnlyEngineIsUsedWhileOutOnlyIfFewWait(t *testing.T) {
	f := newFleet(t, 1)
	f.change("a", func(e *engine) { e.Health, e.Proven = schedule.Out, false })
	f.create("failed", failedOn(1, "a"))
	f.expect("failed on a")
	require.False(t, f.lastAssignment.InPool)
	require.False(t, f.lastAssignment.HasAlternative)

	f.createMany("j", 100)
	f.endAttempt("failed", schedule.Retry{Failures: 2, FailedOn: []string{"a"}})
	f.elapse(time.Second)
	f.expect()
	f.change("a", func(e *engine) { e.Health = schedule.OnTrial })
	f.expect("j0 on a") // it has more tries to spare
}

func TestAResponseThatMayCrashEnginesStartsApartFromOtherRetries(t *testing.T) {
	f := newFleet(t, 8)
	f.createMany("suspect", 3, failedOn(1, "a"))
	f.create("stream", failedOn(0, "a"))
	f.create("fresh")
	f.expect("suspect0 on a", "stream on a", "fresh on a")

	f.generate("suspect0")
	f.expect()
	f.generate("stream")
	f.expect("suspect1 on a")
	f.elapse(30 * time.Second) // it hangs
	f.expect("suspect2 on a")
}

func TestNothingStartsBesideAResponseOnItsLastTry(t *testing.T) {
	f := newFleet(t, 8)
	f.create("suspect", failedOn(2, "a"))
	f.create("fresh")
	f.expect("suspect on a")
	f.generate("suspect")
	f.expect("fresh on a")
}

func TestNoSuspectStartsBesideAResponseOnItsLastTryThatHasOutput(t *testing.T) {
	f := newFleet(t, 8)
	f.create("last", failedOn(2, "a"))
	f.expect("last on a")
	f.generate("last")
	f.create("suspect", failedOn(1, "a"))
	f.expect()
	f.elapse(30 * time.Second)
	f.expect("suspect on a")
}

func TestADelayIsKept(t *testing.T) {
	f := newFleet(t, 1)
	f.create("j", interrupted(schedule.Retry{Delay: time.Second}))
	f.elapse(900 * time.Millisecond)
	f.expect()
	f.elapse(100 * time.Millisecond)
	f.expect("j on a")
}
