package dispatcher_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/internal/schedule"
)

func TestAJobThatWaitsForItsWarmEngineStillPausesARun(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.create("turn1", prompt("hello"))
	f.finish("turn1", 1)
	f.create("other")
	f.create("flex", flex)
	f.finish("other", 1)
	f.expect("turn1 on a", "other on b", "flex on a")

	f.create("turn2", prompt("hello", "more"))
	f.create("long")
	f.expect("long on b", "pause flex", "turn2 on a")
}

func TestARefusedPauseIsSoonOrderedAgain(t *testing.T) {
	f := newFleet(t, 1)
	f.create("flex", flex)
	f.unpausable["flex"] = true
	f.create("chat")
	f.expect("flex on a", "pause flex")
	f.unpausable["flex"] = false
	f.elapse(100 * time.Millisecond)
	f.expect("pause flex", "chat on a")
}

// Two such runs would take the slot from each other for ever, and the chat would never get it.
func TestARunThatWouldGoFirstAgainIsPausedOnlyOnceItHasOutput(t *testing.T) {
	for name, retry := range map[string]schedule.Retry{
		"it has failed": {Attempt: 2, Failures: 1},
		"a projector of the first release has it": {},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 1)
			f.create("flex", flex, func(t *schedule.Ticket) { t.Attempt, t.Retry = 2, retry })
			f.create("chat")
			f.expect("flex on a")
			f.generate("flex")
			f.expect("pause flex", "chat on a")
		})
	}
}

func TestABoundedNumberOfPausesIsUnderWay(t *testing.T) {
	f := newFleet(t, 100)
	f.createMany("f", 100, flex)
	f.orders, f.engine("a").deaf = nil, true
	f.createMany("chat", 100)
	require.Len(t, f.orders, 64)

	f.engine("a").deaf = false
	f.elapse(400 * time.Millisecond)
	for _, run := range f.engine("a").runs {
		require.Contains(t, run.ResponseID, "chat")
	}
}
