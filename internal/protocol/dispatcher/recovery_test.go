package dispatcher_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/protocol/dispatcher"
	"respool/internal/schedule"
)

func TestAJobWhoseTicketIsLostIsFound(t *testing.T) {
	f := newFleet(t, 1)
	f.store("j")
	f.elapse(500 * time.Millisecond)
	f.expect("j on a")
}

func TestALostAssignmentIsMadeAgain(t *testing.T) {
	f := newFleet(t, 1)
	f.engine("a").deaf = true
	f.create("j")
	f.engine("a").deaf = false
	f.elapse(900 * time.Millisecond)
	f.expect("j on a")
	f.elapse(5 * time.Second)
	f.expect("j on a")
}

func TestADeclinedJobGoesElsewhereAtOnce(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.engine("a").Slots = 0
	f.create("j")
	f.expect("j on a", "j on b")
}

func TestASilentWorkersAssignmentGoesElsewhere(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.engine("a").silent = true
	f.create("j")
	f.elapse(1100 * time.Millisecond)
	f.create("next")
	f.expect("j on a", "j on b")
}

func TestALateReportChangesNothing(t *testing.T) {
	f := newFleet(t, 1)
	f.createMany("j", 2)
	f.elapse(2 * time.Second)
	f.Receive(f.now, dispatcher.Message{Report: &schedule.Report{
		Worker: "a", Number: 1, Full: true, Engines: []schedule.Engine{f.engine("a").Engine},
	}})
	f.step()
	f.expect("j0 on a")
}

func TestAJobThatHasEndedIsDropped(t *testing.T) {
	f := newFleet(t, 1)
	f.createMany("j", 4)
	delete(f.tickets, "j1")
	f.elapse(time.Second)
	delete(f.tickets, "j2")
	f.Receive(f.now, dispatcher.Message{Notice: &events.Notice{Cancelled: []string{"j2"}}})
	require.Equal(t, "j0 j3", f.drain())
}

func TestANewDispatcherTakesOverWhatRunsAndWhatWaits(t *testing.T) {
	f := newFleet(t, 2)
	f.create("chat1")
	f.createMany("f", 3, flex)
	f.orders = nil
	f.restart()
	f.expect()
	f.create("chat2")
	f.expect("pause f0", "chat2 on a")
	require.Equal(t, "chat1 chat2 f0 f1 f2", f.drain())
}

func TestAReportInSeveralMessagesAccountsForEveryRun(t *testing.T) {
	f := newFleet(t, 4500)
	f.createMany("j", 4501)
	f.orders = nil
	f.elapse(1200 * time.Millisecond)
	f.expect()
	f.finish("j0", 1)
	f.expect("j4500 on a")
}

func TestOnlyTheChosenProjectorDispatches(t *testing.T) {
	f := newFleet(t, 2)
	f.settings.Dispatcher = "" // every lease has lapsed
	f.elapse(time.Second)
	require.True(t, f.Leading())

	f.settings.Dispatcher = "another"
	f.elapse(time.Second)
	f.create("j")
	f.elapse(time.Second)
	f.expect()

	f.settings.Dispatcher = "p"
	f.elapse(time.Second)
	f.expect("j on a")
}

func TestARecheckOutlastsAnOutageOfTheStore(t *testing.T) {
	f := newFleet(t, 1)
	f.create("j")
	f.storeErr = errors.New("down")
	f.endAttempt("j", schedule.Retry{})
	f.elapse(2 * time.Second)
	f.expect("j on a")
	f.storeErr = nil
	f.elapse(500 * time.Millisecond)
	f.expect("j on a")
}

func TestABacklogIsReadInBoundedParts(t *testing.T) {
	f := newFleet(t, 1)
	for i := range 6000 {
		f.store(fmt.Sprint("b", i), background)
	}
	f.restart()
	f.expect("b0 on a")

	f.rowsRead = 0
	f.elapse(time.Second)
	require.LessOrEqual(t, f.rowsRead, 2*1250)

	f.store("chat")
	f.elapse(500 * time.Millisecond)
	f.expect("pause b0", "chat on a")
}

// BenchmarkDispatch measures a create, an ending and the dispatch that follows, under backlogs of 100 tenants.
func BenchmarkDispatch(b *testing.B) {
	for _, backlog := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(backlog, " waiting"), func(b *testing.B) {
			f := newFleet(b, 8, 8, 8, 8, 8, 8, 8, 8)
			create := func(i int) { f.create(fmt.Sprint(i), background, tenant(fmt.Sprint(i%100)), prompt(fmt.Sprint(i))) }
			for i := range backlog {
				create(i)
			}
			for i := backlog; b.Loop(); i++ {
				create(i)
				f.finish(f.engines[i%8].runs[0].ResponseID, 100)
				f.orders = nil
			}
		})
	}
}

func TestANewDispatcherLeavesReservedSlotsFree(t *testing.T) {
	f := newFleet(t, 3)
	f.change("a", func(e *engine) { e.Reserved = 1 })
	f.createMany("b", 3, background)
	f.restart()
	f.expect("b0 on a", "b1 on a")
	f.finish("b0", 1)
	f.expect("b2 on a")
}
