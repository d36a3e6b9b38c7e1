package writer_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/protocol/memstore"
	"respool/internal/protocol/writer"
	"respool/projector/fold"
	"respool/store"
)

var errBroken = errors.New("the connection broke")

func TestOnlyThePromptIsSentBeforeTheCommit(t *testing.T) {
	h := newHarness(t)
	a := h.accept("a", 0)
	h.expect(h.frame(claim(a, 1)), "Load", "grant run 1", "ack run 1 to 0")
	h.expect(h.frame(deltas(a, 1, 1, text("x"), text("y"))), "Commit a", "publish a", "ack run 1 to 3")
	h.expect(h.frame(deltas(a, 1, 3, done)), "Commit a", "a is completed", "stop run 1")
	require.Zero(t, h.writer.Running())
}

func TestTheFirstClaimWins(t *testing.T) {
	h := newHarness(t)
	a := h.accept("a", 0)
	h.expect(h.frame(claim(a, 1), claim(a, 2)), "Load", "grant run 1", "Commit a", "publish a", "ack run 1 to 1", "stop run 2")
	h.expect(h.frame(claim(a, 3), claim("not an id", 4)), "stop run 3", "stop run 4")
}

func TestRepeatedDeltasAreFoldedOnce(t *testing.T) {
	h := newHarness(t)
	a := h.running("a", 1)
	h.frame(deltas(a, 1, 1, text("x"), text("y")))
	h.expect(h.frame(deltas(a, 1, 1, text("x"))), "ack run 1 to 3")
	h.expect(h.frame(claim(a, 1)), "ack run 1 to 3")
	h.expect(h.frame(deltas(a, 1, 2, text("y"), text("z"))), "Commit a", "publish a", "ack run 1 to 4")
	require.Equal(t, "xyz", h.storedText(a))
}

func TestAWorkerCannotSendTheProjectorsOwnDeltas(t *testing.T) {
	h := newHarness(t)
	a := h.running("a", 1)
	for _, kind := range []events.DeltaKind{events.KindClock, events.KindCancel, events.KindLost, events.KindAbandon} {
		h.expect(h.frame(deltas(a, 1, 1, events.Delta{Kind: kind}, text("x"))), "ack run 1 to 1")
	}
}

func TestARunThatIsAheadOfMemoryMakesTheWriterReadAgain(t *testing.T) {
	h := newHarness(t)
	a := h.running("a", 1)
	ahead := deltas(a, 1, 5, text("x"))
	h.expect(h.frame(ahead))
	h.expect(h.frame(ahead), "Load", "stop run 1")
}

func TestACommitWithAnUnknownOutcomeIsFencedOffBeforeAnyLogIsRead(t *testing.T) {
	h := newHarness(t)
	a, b := h.running("a", 1), h.running("b", 2)
	var landLate func() writer.Result
	h.intercept = func(_ writer.Query, run func() writer.Result) writer.Result {
		landLate = run
		return writer.Result{Err: errBroken}
	}
	// Run 2 has nothing in the commit, so it is still acknowledged.
	h.expect(h.frame(deltas(a, 1, 1, text("x")), deltas(b, 2, 1)), "Commit a", "ack run 2 to 1", "warn: could not commit")
	lateCommit := landLate
	h.expect(h.frame(deltas(a, 1, 1, text("x"))), "AdvanceEpochs", "warn: could not fence off a commit")

	h.intercept = nil
	h.expect(h.frame(deltas(a, 1, 1, text("x"), done)), "AdvanceEpochs", "FindWrites", "Commit a", "a is completed", "stop run 1")
	require.ErrorIs(t, lateCommit().Err, store.ErrFenced)
	require.Equal(t, "x", h.storedText(a))
}

func TestAFencedWriterSaysNothingAndLearnsWhatItHolds(t *testing.T) {
	h := newHarness(t)
	a := h.running("a", 1)
	h.now = h.now.Add(2 * lease)
	_, err := h.store.RenewLeasesUpTo(t.Context(), "successor", time.Hour, 1)
	require.NoError(t, err)
	h.expect(h.frame(deltas(a, 1, 1, text("x"))), "Commit a", "warn: could not commit", "RenewLeases", "holds 0")
	h.expect(h.frame(deltas(a, 1, 1, text("x"))), "Load")
}

func TestAnEndingThatLosesToACancelDelaysNoOther(t *testing.T) {
	h := newHarness(t)
	a, b := h.running("a", 1), h.running("b", 2)
	_, err := h.store.OrderCancel(t.Context(), "t", a, "why")
	require.NoError(t, err)
	h.expect(h.frame(deltas(a, 1, 1, done), deltas(b, 2, 1, done)), "Commit a b", "Commit b", "b is completed", "stop run 2")
	h.expect(h.frame(deltas(a, 1, 1, done)), "Load", "Commit a", "a is cancelled", "stop run 1")
}

func TestAResponseThatTheStoreRefusesFailsAlone(t *testing.T) {
	h := newHarness(t)
	a, b, c := h.running("a", 1), h.running("b", 2), h.running("c", 3)
	h.intercept = func(query writer.Query, run func() writer.Result) writer.Result {
		commit, _ := query.(writer.Commit)
		if slices.ContainsFunc(commit.Writes, func(w store.Write) bool { return w.Deltas[0].Text == "bad" }) {
			return writer.Result{Err: memstore.ErrConstraint}
		}
		return run()
	}
	bad := deltas(b, 2, 1, text("bad"))
	h.expect(h.frame(deltas(a, 1, 1, text("x")), bad, deltas(c, 3, 1, text("x"))),
		"Commit a b c", "Commit a", "publish a", "Commit b c", "Commit b", "warn: could not commit", "Commit c", "publish c",
		"ack run 1 to 2", "ack run 3 to 2")
	h.expect(h.frame(bad), "Load", "Commit b", "warn: could not commit")
	h.expect(h.frame(bad), "Load", "salvage b", "Commit b", "b is failed", "stop run 2")
}

func TestARefusedResponseThatIsCancelledIsSalvagedOnlyIfTheCancelIsRefusedToo(t *testing.T) {
	for refusals, want := range map[int][]string{
		2: {"Load", "Commit a", "a is cancelled", "stop run 1"},
		3: {"Load", "salvage a", "Commit a", "a is cancelled", "stop run 1"},
	} {
		h := newHarness(t)
		a := h.running("a", 1)
		h.intercept = func(query writer.Query, run func() writer.Result) writer.Result {
			if _, isCommit := query.(writer.Commit); isCommit {
				return writer.Result{Err: memstore.ErrConstraint}
			}
			return run()
		}
		for refusal := range refusals {
			h.frame(deltas(a, 1, 1, text("bad")))
			if refusal == 1 {
				_, err := h.store.OrderCancel(t.Context(), "t", a, "why")
				require.NoError(t, err)
			}
		}
		h.intercept = nil
		h.expect(h.frame(deltas(a, 1, 1, text("bad"))), want...)
	}
}

func TestALogThatItsDeltasDoNotGiveIsSalvaged(t *testing.T) {
	h := newHarness(t)
	a := h.running("a", 1)
	h.intercept = func(_ writer.Query, run func() writer.Result) writer.Result {
		result := run()
		for _, live := range result.Loaded {
			live.Request.Model = "another"
		}
		return result
	}
	h.expect(h.replaceWriter(writer.Config{NewestFold: fold.Newest}),
		"Ping", "RenewLeases", "holds 16", "Sweep", "Load", "salvage a", "Commit a", "a is failed")
	h.expect(h.frame(deltas(a, 1, 1)), "Load", "stop run 1")
}

func TestAWriterThatIsTooOldLeavesAResponseForAnother(t *testing.T) {
	h := newHarness(t)
	running, waiting, cancelled := h.running("running", 1), h.accept("waiting", 0), h.accept("cancelled", 0)
	_, err := h.store.OrderCancel(t.Context(), "t", cancelled, "why")
	require.NoError(t, err)

	h.expect(h.replaceWriter(writer.Config{NewestFold: 0}),
		"Ping", "RenewLeases", "holds 16", "Sweep", "Load", "warn: leaving responses for a newer projector", "Load")
	h.expect(h.frame(deltas(running, 1, 1, text("x")), claim(waiting, 2)), "Load", "stop run 2")
	for _, line := range h.ticks(2 * workerTimeout) {
		require.Equal(t, "Load", line, "neither the cancel nor the silent worker is acted on")
	}

	require.Contains(t, h.replaceWriter(writer.Config{NewestFold: fold.Newest}), "cancelled is cancelled")
	h.expect(h.frame(deltas(running, 1, 1, text("x"), done)), "Commit running", "running is completed", "stop run 1")
}

func TestASilentWorkerIsLostAfterItsTimeout(t *testing.T) {
	h := newHarness(t)
	a := h.running("a", 1)
	h.expect(h.ticks(workerTimeout))
	h.frame(deltas(a, 1, 1))
	h.expect(h.ticks(workerTimeout))
	h.expect(h.ticks(2*h.writer.TickInterval()), "Commit a", "attempt 2 of a")
	h.expect(h.frame(deltas(a, 1, 1, text("late"))), "Load", "stop run 1")
}

func TestAnOutageOfTheWritersOwnIsNotAWorkersSilence(t *testing.T) {
	h := newHarness(t)
	h.running("a", 1)
	h.ticks(workerTimeout / 2)
	h.intercept = func(query writer.Query, run func() writer.Result) writer.Result {
		if _, isPing := query.(writer.Ping); isPing {
			return run()
		}
		return writer.Result{Err: errBroken}
	}
	h.ticks(10 * workerTimeout)
	h.intercept = nil
	h.expect(h.ticks(workerTimeout / 4))
}

func TestAWriterWithoutNATSGivesUpItsPartitionsAfterHalfALease(t *testing.T) {
	h := newHarness(t)
	h.running("a", 1)
	h.bus.err = errBroken
	h.expect(h.ticks(lease/2 + h.writer.TickInterval()))
	h.expect(h.ticks(10*lease), "holds 0", "warn: giving up the partitions until NATS answers", "ReleaseLeases")
	h.bus.err = nil
	h.expect(h.ticks(h.writer.TickInterval()), "holds 16", "Load")
}

func TestRunsOfAnEarlierProcessAreLostAtOnceIfItHadTheOnlyWorkers(t *testing.T) {
	h := newHarness(t)
	h.running("a", 1)
	require.NotContains(t, h.replaceWriter(writer.Config{NewestFold: fold.Newest}), "attempt 2 of a")
	require.Contains(t, h.replaceWriter(writer.Config{NewestFold: fold.Newest, OnlyOwnWorkers: true}), "attempt 2 of a")
}

func TestAResponseEndsWhenItHasNoReaderOrNoWorkerForTooLong(t *testing.T) {
	h := newHarness(t)
	read := h.accept("read", lease)
	h.accept("queued", 0)
	for range 5 {
		h.expect(h.ticks(lease))
		h.writer.Receive(writer.Message{Notice: &events.Notice{Attached: []string{read}}})
	}
	h.expect(h.ticks(2*lease), "Load", "Commit read", "read is cancelled")
	h.expect(h.ticks(time.Minute - 7*lease))
	h.expect(h.ticks(lease), "Load", "Commit queued", "queued is failed")
}

func TestABurstOfEndingsIsSpreadOverBatches(t *testing.T) {
	h := newHarness(t)
	a, b := h.running("a", 1), h.running("b", 2)
	long := text(strings.Repeat("x", 128<<10))
	h.expect(h.frame(deltas(a, 1, 1, long, done), deltas(b, 2, 1, long, done)),
		"Commit a b", "a is completed", "publish b", "stop run 1", "ack run 2 to 2")
	h.expect(h.frame(deltas(b, 2, 2, done)), "Commit b", "b is completed", "stop run 2")
}

func TestUnderLoadCommitsAreSpacedAndTextIsMerged(t *testing.T) {
	h := newHarness(t)
	var last string
	for run := range uint64(24) {
		last = h.running(fmt.Sprint(run), run)
	}
	h.writer.Receive(writer.Message{Frame: &writer.Frame{Runs: []events.RunFrame{deltas(last, 23, 1, text("x"), text("y"))}}})
	dueAt, _ := h.writer.NextAt()
	require.Equal(t, 3*time.Millisecond, dueAt.Sub(h.now))
	require.Nil(t, h.writer.Next(h.now).Query)

	commit := h.writer.Next(dueAt).Query.(writer.Commit)
	require.Len(t, commit.Writes[0].Deltas, 2)
	require.Contains(t, string(commit.Writes[0].Events), `"delta":"xy"`)
}
