package writer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/protocol/writer"
)

func TestFoldsOutlastACommitWhoseReplyWasLost(t *testing.T) {
	h := newHarness(t)
	a, b := h.running("a", 1), h.running("b", 2)
	h.intercept = func(_ writer.Query, run func() writer.Result) writer.Result {
		run()
		return writer.Result{Err: errBroken}
	}
	h.expect(h.frame(deltas(a, 1, 1, text("x"))), "Commit a", "warn: could not commit")
	h.intercept = nil
	h.expect(h.frame(deltas(a, 1, 1, text("x"), text("y")), deltas(b, 2, 1, text("z"))),
		"AdvanceEpochs", "FindWrites", "publish a", "Commit a b", "publish a", "publish b", "ack run 1 to 3", "ack run 2 to 2")
	require.Equal(t, "xy", h.storedText(a))
}

func TestFoldsOutlastAnEpochThatRoseByOneButNoGreaterRise(t *testing.T) {
	for rise, want := range map[int][]string{1: {"Commit a"}, 2: {"Load", "Commit a"}} {
		h := newHarness(t)
		a := h.running("a", 1)
		for range rise {
			_, err := h.store.AdvanceEpochs(t.Context(), "p")
			require.NoError(t, err)
		}
		require.Contains(t, h.frame(deltas(a, 1, 1, text("x"))), "warn: could not commit")
		h.expect(h.frame(deltas(a, 1, 1, text("x"))), append(want, "publish a", "ack run 1 to 2")...)
		require.Equal(t, "x", h.storedText(a))
	}
}
