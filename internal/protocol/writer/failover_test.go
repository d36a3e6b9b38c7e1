package writer_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/protocol/writer"
	"respool/projector/fold"
)

// runningOn is running for a worker that shows its presence.
func (h *harness) runningOn(worker, name string, run uint64) string {
	id := h.accept(name, 0)
	frame := claim(id, run)
	frame.Deltas[0].Start.Worker, frame.Deltas[0].Start.ShowsPresence = worker, true
	h.frame(frame)
	h.awaitStarts()
	return id
}

func TestOnlyAWorkerThatIsSilentAndAbsentIsLostBeforeItsTimeout(t *testing.T) {
	h := newHarness(t)
	h.runningOn("dead", "a", 1)
	h.runningOn("frozen", "b", 2)
	c := h.accept("c", 0)
	ofFirstRelease := claim(c, 3)
	ofFirstRelease.Deltas[0].Start.Worker = "old"
	h.frame(ofFirstRelease)
	h.awaitStarts()
	h.bus.absent = []string{"dead", "old"}

	h.expect(h.ticks(time.Second))
	h.expect(h.ticks(250*time.Millisecond), "Commit a", "attempt 2 of a")
	h.expect(h.ticks(workerTimeout - 2*time.Second))
	h.expect(h.ticks(2*time.Second), "Commit b c", "attempt 2 of b", "attempt 2 of c")
}

func TestAFrameThatComesDuringThePingSavesItsWorker(t *testing.T) {
	h := newHarness(t)
	a := h.runningOn("w", "a", 1)
	h.bus.absent = []string{"w"}
	h.intercept = func(query writer.Query, run func() writer.Result) writer.Result {
		if ping, _ := query.(writer.Ping); len(ping.Workers) > 0 {
			h.writer.Receive(writer.Message{Frame: &writer.Frame{Runs: []events.RunFrame{deltas(a, 1, 1)}}})
		}
		return run()
	}
	h.expect(h.ticks(2*time.Second), "ack run 1 to 1")
}

func TestWorkersGetTimeToConnectAgainAfterTheWriterHadToItself(t *testing.T) {
	for name, trouble := range map[string]func(h *harness){
		"a reconnect": func(h *harness) { h.bus.reconnects++ },
		"a ping that failed": func(h *harness) {
			h.bus.err = errBroken
			h.ticks(500 * time.Millisecond)
			h.bus.err = nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.runningOn("w", "a", 1)
			h.bus.absent = []string{"w"}
			trouble(h)
			h.expect(h.ticks(3 * time.Second))
			h.expect(h.ticks(time.Second), "Commit a", "attempt 2 of a")
		})
	}
}

func TestAWorkerThatDiedWithItsProjectorIsFoundSoonAfterTheTakeover(t *testing.T) {
	h := newHarness(t)
	h.runningOn("w", "a", 1)
	h.bus.absent = []string{"w"}
	h.expect(h.replaceWriter(writer.Config{NewestFold: fold.Newest}), "Ping", "RenewLeases", "holds 16", "Sweep", "Load")
	h.expect(h.ticks(500 * time.Millisecond))
	h.expect(h.ticks(250*time.Millisecond), "Commit a", "attempt 2 of a")
}

func TestAStandbyTakesOverWithinATickOfTheLeasesEnd(t *testing.T) {
	for _, othersLease := range []time.Duration{2100 * time.Millisecond, 2350 * time.Millisecond, 10100 * time.Millisecond} {
		h := newHarness(t)
		h.carryOut(h.writer.Resign())
		_, err := h.store.RenewLeasesUpTo(t.Context(), "other", othersLease, 1)
		require.NoError(t, err)
		h.expect(h.ticks(othersLease))
		h.expect(h.ticks(250*time.Millisecond), "holds 16")
	}
}

func TestALoneWriterWhoseLeaseLapsedKeepsItsPartitionsAndMemory(t *testing.T) {
	h := newHarness(t)
	a := h.runningOn("w", "a", 1)
	h.now = h.now.Add(time.Minute)
	h.expect(h.ticks(lease))
	h.expect(h.frame(deltas(a, 1, 1, text("x"))), "Commit a", "publish a", "ack run 1 to 2")
}

func TestShortStreamsMoveFirstAfterATakeover(t *testing.T) {
	h := newHarness(t)
	long, short := h.running("long", 1), h.running("short", 2)
	h.frame(deltas(long, 1, 1, text("x")))
	h.intercept = func(query writer.Query, run func() writer.Result) writer.Result {
		if _, isRenewal := query.(writer.RenewLeases); isRenewal {
			runs := []events.RunFrame{deltas(long, 1, 2, text("y")), deltas(short, 2, 1, text("y"))}
			h.writer.Receive(writer.Message{Frame: &writer.Frame{Runs: runs}})
		}
		return run()
	}
	h.expect(h.replaceWriter(writer.Config{NewestFold: fold.Newest, LoadBytes: 1}),
		"Ping", "RenewLeases", "holds 16", "Load", "Commit short", "publish short", "ack run 2 to 2",
		"Sweep", "Load", "Commit long", "publish long", "ack run 1 to 3")
	require.Equal(t, "xy", h.storedText(long))
}
