package writer_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/protocol/writer"
	"respool/projector/fold"
)

const largeBytes = 8 << 10

var largeText = strings.Repeat("x", largeBytes)

func newLaneHarness(t *testing.T, memoryBytes int) *harness {
	h := newHarness(t)
	h.replaceWriter(writer.Config{NewestFold: fold.Newest, LargeBytes: largeBytes, MemoryBytes: memoryBytes})
	return h
}

// large starts a response whose output has this many times largeBytes, in one delta.
func (h *harness) large(name string, run uint64, times int) string {
	id := h.accept(name, 0)
	start := claim(id, run)
	start.Deltas[0].Start.Worker, start.Deltas[0].Start.ShowsPresence = "w", true
	h.frame(start)
	h.frame(deltas(id, run, 1, text(strings.Repeat(largeText, times))))
	return id
}

// runLanes runs the lanes that have been started, and then lets the writer work.
func (h *harness) runLanes() []string {
	var lines []string
	lanes := h.lanes
	h.lanes = nil
	for _, lane := range lanes {
		lines = append(lines, h.carryOutFor(lane, lane.Begin(h.now))...)
		h.writer.EndLane(lane)
	}
	return append(lines, h.work()...)
}

func TestOthersGoOnWhileALargeResponseEndsInItsLane(t *testing.T) {
	h := newLaneHarness(t, 0)
	big, small := h.large("big", 1, 1), h.running("small", 2)
	// The empty reply lets the worker send its other runs' deltas.
	h.expect(h.frame(deltas(big, 1, 2, done)), "empty reply", "lane")
	h.expect(h.frame(deltas(big, 1, 2, done), deltas(small, 2, 1, text("y"))), "Commit small", "publish small", "ack run 2 to 2")
	h.expect(h.runLanes(), "Commit big", "big is completed", "stop run 1", "lane")
	h.expect(h.runLanes(), "Load", "stop run 1")
	require.Equal(t, largeText, h.storedText(big))
}

func TestAWorkerOfTheFirstReleaseGetsNoEmptyReply(t *testing.T) {
	h := newLaneHarness(t, 0)
	big := h.running("big", 1)
	h.frame(deltas(big, 1, 1, text(largeText)))
	h.expect(h.frame(deltas(big, 1, 2, done)), "lane")
}

func TestARenewalWaitsForTheRunningLanesAndNewOnesWaitForIt(t *testing.T) {
	h := newLaneHarness(t, 0)
	a, b := h.large("a", 1, 1), h.large("b", 2, 1)
	h.frame(deltas(a, 1, 2, text("y")))
	h.now = h.now.Add(lease / 4)
	h.writer.Tick()
	require.NotContains(t, h.work(), "RenewLeases")
	h.expect(h.frame(deltas(b, 2, 2, text("y"))), "empty reply")
	h.expect(h.runLanes(), "Commit a", "publish a", "ack run 1 to 3", "RenewLeases", "lane")
}

func TestBeyondTheBudgetOnlyTheLongestOutputGrows(t *testing.T) {
	h := newLaneHarness(t, 10*largeBytes)
	longer, shorter := h.large("longer", 1, 2), h.large("shorter", 2, 1)
	// A response that waits for memory does not lose its worker, however long that takes.
	for range 2 * workerTimeout / lease {
		h.expect(h.frame(deltas(shorter, 2, 2, text("y")), deltas(longer, 1, 2)), "empty reply", "lane")
		h.expect(h.runLanes(), "ack run 1 to 2")
		h.expect(h.ticks(lease))
	}
	h.frame(deltas(longer, 1, 2, done))
	h.expect(h.runLanes(), "Commit longer", "longer is completed", "stop run 1", "lane")
	h.expect(h.runLanes(), "Commit shorter", "publish shorter", "ack run 2 to 3")
}

func TestAResponseThatWaitsForMemoryCanBeCancelled(t *testing.T) {
	h := newLaneHarness(t, 10*largeBytes)
	h.large("longer", 1, 2)
	shorter := h.large("shorter", 2, 1)
	h.expect(h.frame(deltas(shorter, 2, 2, text("y"))), "empty reply")
	h.writer.Receive(writer.Message{Notice: &events.Notice{Cancelled: []string{shorter}, Reason: events.CancelNoReader}})
	h.expect(h.work(), "lane")
	h.expect(h.runLanes(), "Commit shorter", "shorter is cancelled", "stop run 2")
}

func TestALanesCommitWithAnUnknownOutcomeIsFencedOffToo(t *testing.T) {
	h := newLaneHarness(t, 0)
	big := h.large("big", 1, 1)
	h.frame(deltas(big, 1, 2, text("y")))
	h.intercept = func(_ writer.Query, run func() writer.Result) writer.Result {
		run()
		return writer.Result{Err: errBroken}
	}
	h.expect(h.runLanes(), "Commit big", "warn: could not commit")
	h.intercept = nil
	h.expect(h.frame(deltas(big, 1, 2, text("y"))), "AdvanceEpochs", "Load", "lane")
	h.expect(h.runLanes(), "Load", "ack run 1 to 3")
	require.Equal(t, largeText+"y", h.storedText(big))
}

func TestABurstOfSizeableCancelsOverflowsIntoLanes(t *testing.T) {
	h := newLaneHarness(t, 0)
	var ids []string
	for run, name := range []string{"a", "b", "c", "d", "e"} {
		id := h.running(name, uint64(run))
		h.frame(deltas(id, uint64(run), 1, text(largeText[:largeBytes/2])))
		ids = append(ids, id)
	}
	h.writer.Receive(writer.Message{Notice: &events.Notice{Cancelled: ids, Reason: events.CancelNoReader}})
	h.now = h.now.Add(h.writer.TickInterval())
	h.expect(h.work(), "Commit a b c d", "a is cancelled", "b is cancelled", "c is cancelled", "d is cancelled", "lane")
	h.expect(h.runLanes(), "Commit e", "e is cancelled")
}
