package uplink_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/protocol/uplink"
)

func TestTheRunsOfALinkShareItsBacklog(t *testing.T) {
	var link uplink.Link
	a, b, small := link.Open(events.Job{}, 1), link.Open(events.Job{}, 2), link.Open(events.Job{}, 3)
	half := make([]byte, uplink.BacklogLimit/2)
	a.Append(events.KindText, [][]byte{half})
	b.Append(events.KindText, [][]byte{{0}, half})
	small.Append(events.KindText, [][]byte{{0}})
	require.True(t, b.MustWait())
	require.False(t, small.MustWait())

	// Run 2 is told of the room, although it was run 1 that made it.
	updates := link.Receive(time.Time{}, 0, []events.Ack{{Run: 1, Stop: true}, {Run: 2, Next: 1}})
	require.Contains(t, updates, uplink.Update{Run: 2, Kind: uplink.HasRoom})
}
