package memstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/store"
)

var listing = []events.ToolTask{{Item: 0, Server: "s"}}

func TestAPromptIsFollowedByItsFirstStepFromTheStart(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		d := s.acceptLoop(1)
		whole, err := s.PromptPiece(t.Context(), events.PromptRequest{ResponseID: d.id, Limit: 1 << 20})
		require.NoError(t, err)
		require.Contains(t, string(whole), "\n"+string(events.Encode(&events.Resume{Step: &events.Step{Tasks: listing}})))
		require.NotContains(t, string(whole), "secret")
	})
}

func TestToolWorkIsOnlyForTheRunningAttempt(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 2)
		d := s.acceptLoop(1)
		requireNone := func(id string, attempt int, why string) {
			_, err := s.ToolWork(t.Context(), id, attempt)
			require.ErrorIs(t, err, store.ErrNotFound, why)
		}
		requireListing := func(attempt int) {
			work, err := s.ToolWork(t.Context(), d.id, attempt)
			require.NoError(t, err)
			require.Equal(t, &store.ToolWork{Tasks: listing, Access: map[string]*events.MCPAccess{"s": access}}, work)
		}
		requireNone(responseID(99), 1, "there is no such response")
		requireNone(d.id, 1, "its start is not committed")
		s.mustCommit(d.write(1, executorStart(1)))
		requireListing(1)

		s.mustCommit(d.write(1, lost, executorStart(2)))
		requireNone(d.id, 1, "a later attempt is running")
		requireListing(2)

		_, err := s.OrderCancel(t.Context(), "t", d.id, "why")
		require.NoError(t, err)
		requireNone(d.id, 2, "a cancel has been ordered")
		s.mustCommit(d.write(1, cancel))
		requireNone(d.id, 2, "the response has ended")
	})
}

func TestAResponseWithoutStepsHasNoToolWorkToRead(t *testing.T) {
	onBoth(t, func(t *testing.T, s *subject) {
		s.renew("a", 1)
		d := s.accept(1, 1, 0)
		s.mustCommit(d.write(1, start(1)))
		_, err := s.ToolWork(t.Context(), d.id, 1)
		require.ErrorIs(t, err, store.ErrToolWorkUnreadable)
	})
}
