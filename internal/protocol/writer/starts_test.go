package writer_test

import (
	"testing"

	"respool/internal/protocol/writer"
	"respool/projector/fold"

	"github.com/stretchr/testify/require"
)

// deferred returns a response whose start run 1 has sent, and the writer has not committed.
func (h *harness) deferred() string {
	id := h.accept("a", 0)
	h.expect(h.frame(claim(id, 1)), "Load", "grant run 1", "ack run 1 to 0")
	return id
}

func TestAShortReplyTakesOneCommitOfTheWriter(t *testing.T) {
	h := newHarness(t)
	a := h.deferred()
	whole := claim(a, 1)
	whole.Deltas = append(whole.Deltas, text("x"), done)
	h.expect(h.frame(whole), "Commit a", "a is completed", "stop run 1")
	_, hasWork := h.writer.NextAt()
	require.False(t, hasWork)
	require.Equal(t, "x", h.storedText(a))
}

func TestAStartThatNoOutputFollowsIsCommittedAlone(t *testing.T) {
	h := newHarness(t)
	a := h.deferred()
	h.expect(h.awaitStarts(), "Commit a", "publish a")
	h.expect(h.frame(claim(a, 1)), "ack run 1 to 1")
}

func TestAnotherRunIsStoppedOnlyOnceTheDeferredStartIsStored(t *testing.T) {
	h := newHarness(t)
	a := h.deferred()
	h.writer.Receive(frameOf(claim(a, 2)))
	h.expect(h.work(), "Commit a", "publish a", "stop run 2")
}

func TestARoundCommitsDeferredStartsAtOnce(t *testing.T) {
	h := newHarness(t)
	h.deferred()
	h.writer.Tick()
	require.Contains(t, h.work(), "Commit a")
}

func TestAStartThatWasStoredButNotAcknowledgedIsOnlyAcknowledged(t *testing.T) {
	h := newHarness(t)
	a := h.deferred()
	h.intercept = func(_ writer.Query, run func() writer.Result) writer.Result {
		run()
		return writer.Result{Err: errBroken}
	}
	h.expect(h.awaitStarts(), "Commit a", "warn: could not commit")
	h.intercept = nil
	h.expect(h.frame(claim(a, 1)), "AdvanceEpochs", "Load", "grant run 1", "ack run 1 to 1")
}

func TestARunWhoseDeferredStartWasLostClaimsTheAttemptAgain(t *testing.T) {
	h := newHarness(t)
	a := h.deferred()
	h.replaceWriter(writer.Config{NewestFold: fold.Newest})
	again := claim(a, 1)
	again.Deltas = append(again.Deltas, text("x"))
	h.expect(h.frame(again), "Load", "grant run 1", "Commit a", "publish a", "ack run 1 to 2")
	require.Equal(t, "x", h.storedText(a))
}
