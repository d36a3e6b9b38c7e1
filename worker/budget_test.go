package worker

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
)

func TestALargePromptWaitsUntilTheBudgetHasRoomAndASmallOneNever(t *testing.T) {
	budget := newPromptBudget(largePromptBytes)
	first := &promptShare{budget: budget}
	require.NoError(t, first.awaitRoom(t.Context(), largePromptBytes))
	first.endFetch(10 * largePromptBytes) // a prompt may be larger than the whole budget

	ended, end := context.WithCancel(t.Context())
	end()
	small, givenUp := &promptShare{budget: budget}, &promptShare{budget: budget}
	require.NoError(t, small.awaitRoom(ended, largePromptBytes-1))
	require.ErrorIs(t, givenUp.awaitRoom(ended, largePromptBytes), context.Canceled)
	givenUp.endFetch(0)

	usedWhenAdmitted := make(chan int64, 1)
	go func() {
		if err := (&promptShare{budget: budget}).awaitRoom(t.Context(), largePromptBytes); err == nil {
			usedWhenAdmitted <- budget.used.Load()
		}
	}()
	testkit.Until(t, "the second prompt is next", func() bool { return len(budget.fetching) == 1 })
	first.release()
	require.Zero(t, testkit.Receive(t, "the second prompt is admitted", usedWhenAdmitted))
}
