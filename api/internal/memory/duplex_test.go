package memory

import (
	"context"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
)

func TestASocketThatStopsReadingGivesUpTheMemoryOfAllItsResponses(t *testing.T) {
	const wholeShare = DefaultBudget
	b := NewBudget(DefaultBudget)
	server, client := net.Pipe()
	defer client.Close()
	stalled := b.OpenDuplex("slow", func() { t.Error("the socket was not being read") }, func() { _ = server.Close() })

	// This response writes nothing itself. It waits behind the write of another.
	queued := stalled.Open()
	require.NoError(t, queued.Reply.Await(t.Context(), wholeShare))
	written := make(chan error, 1)
	go func() {
		defer queued.Close()
		_, err := stalled.Write(server, []byte("never read"))
		written <- err
	}()

	other := b.Open(t.Context(), nil, "other")
	defer other.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()
	require.NoError(t, other.Reply.Await(ctx, wholeShare))
	require.ErrorIs(t, <-written, os.ErrDeadlineExceeded)
}
