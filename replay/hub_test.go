package replay

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/testkit"
	"respool/store"
)

func TestReadersShareOneFollowerWhichGoesWithTheLastOfThem(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first, second, third := f.open(1), f.open(1), f.open(1)
	shared := first.follower
	require.Same(t, shared, second.follower)
	require.Same(t, shared, third.follower)

	first.Close()
	second.Close()
	f.publish(f.commit(1, 8))
	f.expect(third, f.log[1:])

	third.Close()
	require.Empty(t, f.hub.followers)

	// A new reader gets a new follower, which closing an old reader again must not remove.
	later := f.open(2)
	third.Close()
	f.publish(f.commit(1, 8))
	f.expect(later, f.log[2:])
	shared.mu.Lock()
	defer shared.mu.Unlock()
	require.Equal(t, 2, shared.next, "the old follower must have unsubscribed")
}

func TestOpenFindsNoMissingResponseAndNoneOfAnotherTenant(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, _, err := f.hub.Open(f.ctx, "other", f.id, 0)
	require.ErrorIs(t, err, store.ErrNotFound)
	_, _, err = f.hub.Open(f.ctx, tenant, events.ResponseID(1, [12]byte{}), 0)
	require.ErrorIs(t, err, store.ErrNotFound)
	require.Empty(t, f.hub.followers)
}

func TestTheProjectorHearsOfAReaderUntilOneNoticeAfterItLeaves(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	notices := make(chan *events.Notice, 8)
	subscription := f.bus.ServePartition(f.lease.Partition, func(*bus.Frame) {}, func(n *events.Notice) { notices <- n }, nil)
	defer subscription.Cancel()
	require.NoError(t, f.bus.Ping())
	// sent returns the ids in the notices so far. A marker on the same connection shows where they end.
	sent := func() (ids []string) {
		f.hub.bus.Notify(f.lease.Partition, events.Notice{Reason: "marker"})
		for {
			notice := testkit.Receive(t, "a notice", notices)
			if notice.Reason == "marker" {
				return ids
			}
			ids = append(ids, notice.Attached...)
		}
	}
	// noticed returns the ids in one round of notices.
	noticed := func() []string {
		f.hub.notify()
		return sent()
	}

	background := f.hub.Begin(f.id, f.log[0], false)
	require.Empty(t, noticed(), "a request that only creates a background response does not read it")
	_, err := background.Next(f.ctx, nil)
	require.NoError(t, err)
	require.Equal(t, []string{f.id}, sent(), "a background response's reader is reported before the next round")
	require.Equal(t, []string{f.id}, noticed())
	background.Close()
	require.Empty(t, noticed())

	r := f.open(0)
	require.Equal(t, []string{f.id}, noticed())
	r.Close()
	require.Equal(t, []string{f.id}, noticed())
	require.Empty(t, noticed())

	f.open(0)
	f.publish(f.commitEnd())
	require.Empty(t, noticed(), "the response has ended")
}
