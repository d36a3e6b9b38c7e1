package dispatcher_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/protocol/dispatcher"
	"respool/internal/schedule"
)

func TestTheOrderOfService(t *testing.T) {
	f := newFleet(t, 1)
	due := func(window time.Duration) option {
		return func(t *schedule.Ticket) { t.Demand.Deadline = f.now.Add(window) }
	}
	f.create("first")
	f.create("8h", flex, due(8*time.Hour))
	f.create("2h", flex, due(2*time.Hour))
	f.create("paused", background, interrupted(schedule.Retry{Yielded: true}))
	f.create("background", background)
	f.create("chat1")
	f.create("chat2")
	f.create("priority", priority)
	f.create("interrupted", interrupted(schedule.Retry{}))
	require.Equal(t, "first interrupted priority chat1 chat2 paused background 2h 8h", f.drain())
}

func TestATenantDoesNotWaitForAnothersBacklog(t *testing.T) {
	f := newFleet(t, 4)
	f.createMany("a", 2000, background, tenant("a"))
	for range 500 {
		f.finish(f.engine("a").runs[0].ResponseID, 100)
	}
	f.create("b", background, tenant("b"))
	f.orders = nil
	f.finish(f.engine("a").runs[0].ResponseID, 100)
	f.expect("b on a")
}

func TestAnIdleTenantSavesUpNoClaim(t *testing.T) {
	f := newFleet(t, 1)
	f.create("b", tenant("b"))
	f.createMany("a", 200, tenant("a"))
	for range 101 {
		f.finish(f.engine("a").runs[0].ResponseID, 1)
	}
	f.createMany("b", 100, tenant("b"))
	require.NotRegexp(t, `(b\d+ ){3}`, f.drain())
}

func TestTenantsShareTokensByWeight(t *testing.T) {
	f := newFleet(t, 4)
	f.settings.Weights = map[string]int{"c": 3}
	f.elapse(time.Second)
	outputs := map[string]int{"a": 10, "b": 200, "c": 50, "d": 1}
	for name := range outputs {
		input := 0
		if name == "d" {
			input = 396
		}
		f.createMany(name, 2500, tenant(name), func(t *schedule.Ticket) { t.Demand.PromptTokens = input })
	}
	tokens := map[string]int{}
	for range 3000 {
		ticket := f.tickets[f.engine("a").runs[0].ResponseID]
		tokens[ticket.Tenant] += ticket.Demand.PromptTokens/4 + outputs[ticket.Tenant]
		f.finish(ticket.ResponseID, outputs[ticket.Tenant])
	}
	require.InEpsilon(t, tokens["b"], tokens["a"], 0.15)
	require.InEpsilon(t, tokens["b"], tokens["d"], 0.15)
	require.InEpsilon(t, 3*tokens["b"], tokens["c"], 0.15)
}

func TestModelsOfOneEngineTakeTurns(t *testing.T) {
	f := newFleet(t, 1)
	other := schedule.Model{Model: events.Model{Name: "other"}}
	f.change("a", func(e *engine) { e.Models = []schedule.Model{scripted, other} })
	f.createMany("m", 4)
	f.createMany("o", 2, func(t *schedule.Ticket) { t.Model = "other" })
	require.Equal(t, "m0 o0 m1 o1 m2 m3", f.drain())
}

func TestReservedSlotsAreLeftToChat(t *testing.T) {
	f := newFleet(t, 3)
	f.change("a", func(e *engine) { e.Reserved = 1 })
	f.createMany("b", 3, background)
	f.create("chat")
	f.expect("b0 on a", "b1 on a", "chat on a")
}

func TestChatPausesTheLeastUrgentAndCheapestRun(t *testing.T) {
	f := newFleet(t, 3)
	f.create("background", background)
	f.create("long", flex, prompt(strings.Repeat("x", 100)))
	f.create("short", flex, prompt("y"))
	f.create("waiting", flex)
	f.orders = nil

	f.create("chat1")
	f.expect("pause short", "chat1 on a")
	f.create("chat2")
	f.expect("pause long", "chat2 on a")
	f.create("chat3")
	f.expect("pause background", "chat3 on a")
	f.create("priority", priority)
	f.expect()
	require.Equal(t, "chat1 chat2 chat3 priority background long short waiting", f.drain())
}

func TestBackgroundWorkPausesOnlyFlexWork(t *testing.T) {
	f := newFleet(t, 2)
	f.create("flex", flex)
	f.createMany("b", 3, background)
	f.expect("flex on a", "b0 on a", "pause flex", "b1 on a")
}

func TestABackgroundResponseIsNotPausedWhileItIsRead(t *testing.T) {
	f := newFleet(t, 1)
	f.create("read", background, func(t *schedule.Ticket) { t.HasReader = true })
	f.create("chat")
	for range 5 {
		f.elapse(300 * time.Millisecond)
		f.Receive(f.now, dispatcher.Message{Notice: &events.Notice{Attached: []string{"read"}}})
	}
	f.expect("read on a")
	f.elapse(time.Second)
	f.expect("pause read", "chat on a")
}

func TestARunThatCannotBePausedIsLeftAloneForAWhile(t *testing.T) {
	f := newFleet(t, 2)
	f.createMany("f", 2, flex)
	f.unpausable["f0"] = true
	f.orders = nil
	f.create("chat1")
	f.expect("pause f0", "pause f1", "chat1 on a")

	f.create("chat2")
	f.elapse(2 * time.Second)
	f.orders = nil
	f.elapse(3 * time.Second)
	f.expect("pause f0", "pause f0", "pause f0")
	f.unpausable["f0"] = false
	f.elapse(time.Second)
	f.expect("pause f0", "chat2 on a")
}

func TestOneWaitingJobPausesOneRunAndALostPauseIsRepeated(t *testing.T) {
	f := newFleet(t, 3)
	f.createMany("f", 3, flex)
	f.orders, f.engine("a").deaf = nil, true
	f.create("chat")
	f.elapse(200 * time.Millisecond)
	f.expect("pause f0")
	f.engine("a").deaf = false
	f.elapse(200 * time.Millisecond)
	f.expect("pause f0", "chat on a")
}

func TestNothingStarves(t *testing.T) {
	f := newFleet(t, 1)
	f.createMany("chat", 100)
	f.create("flex", flex)
	chats := 0
	for ; f.engine("a").runs[0].ResponseID != "flex"; chats++ {
		f.elapse(time.Second)
		f.finish(fmt.Sprint("chat", chats), 10)
	}
	require.Equal(t, 11, chats)

	f.orders = nil
	f.elapse(5 * time.Second)
	f.expect() // it is still reading its prompt
	f.generate("flex")
	f.expect("pause flex", "chat11 on a")
}

func TestWorkThatIsAlwaysPausedBeforeItsFirstTokenGetsATurn(t *testing.T) {
	f := newFleet(t, 1)
	f.create("flex", flex)
	for i := range 20 {
		id := fmt.Sprint("chat", i)
		f.create(id)
		if f.engine("a").runs[0].ResponseID == "flex" {
			return
		}
		f.elapse(time.Second)
		f.finish(id, 10)
	}
	t.Fatal("it was paused every time")
}

func TestWhatATenantUsedWhileNobodyWaitedIsNotCountedAgainstIt(t *testing.T) {
	f := newFleet(t, 1)
	f.create("alone", tenant("b"))
	f.finish("alone", 100_000)
	f.createMany("a", 5, tenant("a"))
	f.create("b", tenant("b"))
	require.Equal(t, "a0 b a1 a2 a3 a4", f.drain())
}
