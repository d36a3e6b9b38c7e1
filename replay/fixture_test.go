package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/testkit"
	"respool/store"
)

func TestMain(m *testing.M) { os.Exit(testkit.Run(m)) }

const tenant = "acme"

// A fixture is a hub and one response. The test plays the projector, so it can
// commit events without publishing them, or publish them in any order.
type fixture struct {
	t   *testing.T
	ctx context.Context
	hub *Hub

	store       *store.Store
	databaseURL string
	// bus is the projector's connection, which is not the hub's.
	bus   *bus.Bus
	lease store.Lease

	id string
	// log is every event so far, by sequence number.
	log     []events.Event
	commits int
}

// newFixture stores a foreground response that has only event 0.
func newFixture(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, id: events.ResponseID(time.Now().UnixMilli(), [12]byte{})}
	f.store, f.databaseURL = testkit.Store(t)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	t.Cleanup(cancel)
	f.ctx = ctx
	namespace := testkit.Name()
	f.bus = testkit.Bus(t, namespace)
	f.hub = NewHub(f.store, testkit.Bus(t, namespace), slog.New(slog.DiscardHandler))

	leases, err := f.store.RenewLeases(ctx, "projector", time.Hour)
	require.NoError(t, err)
	for _, lease := range leases {
		if lease.Partition == store.PartitionOf(f.id) {
			f.lease = lease
		}
	}
	created := &events.Payload{Type: events.ResponseCreated, Response: &events.Response{ID: f.id}}
	f.log = []events.Event{created.Event()}
	require.NoError(t, f.store.Accept(ctx, &store.Accepted{
		ID: f.id, Tenant: tenant, Partition: f.lease.Partition, CreatedAt: time.Now(), Status: events.Queued, Created: f.log[0],
		Prompt: &events.Prompt{Request: events.Request{Model: "m", Store: true}},
	}))
	return f
}

// commit stores count text deltas of size bytes each, and returns them. It publishes nothing.
func (f *fixture) commit(count, size int) []events.Event {
	f.t.Helper()
	list := make([]events.Event, count)
	for i := range list {
		sequence := len(f.log) + i
		delta := &events.Payload{Type: events.TextDelta, Sequence: sequence, Delta: fmt.Sprintf("%0*d", size, sequence)}
		list[i] = delta.Event()
	}
	f.write(list, nil)
	return list
}

// commitEnd stores the terminal event, and returns it. It publishes nothing.
func (f *fixture) commitEnd() []events.Event {
	f.t.Helper()
	response := &events.Response{ID: f.id, Status: events.Completed}
	terminal := &events.Payload{Type: events.ResponseCompleted, Sequence: len(f.log), Response: response}
	list := []events.Event{terminal.Event()}
	f.write(list, &store.End{Response: response})
	return list
}

func (f *fixture) write(list []events.Event, end *store.End) {
	f.t.Helper()
	f.commits++
	first := len(f.log)
	require.NoError(f.t, f.store.Commit(f.ctx, []store.Write{{
		ID: f.id, Lease: f.lease, FirstDelta: f.commits, Deltas: []events.Delta{{Kind: events.KindText, Text: "a"}},
		FirstSequence: first, EventCount: len(list), Events: events.EncodeEvents(first, list), End: end,
	}}))
	f.log = append(f.log, list...)
}

// publish sends events over NATS, and waits until the hub's follower knows of the last one.
func (f *fixture) publish(list []events.Event) {
	f.t.Helper()
	first := list[0].Sequence
	next := first + len(list)
	// The hub's subscription must reach the server before the message does.
	require.NoError(f.t, f.hub.bus.Ping())
	f.bus.PublishEvents(f.id, events.EncodeEvents(first, list), next)
	testkit.Until(f.t, "the publication arrives", func() (arrived bool) {
		f.hub.visit(func(follower *follower) { arrived = follower.next >= next })
		return arrived
	})
}

// ring returns the events that the follower has in memory.
func (f *fixture) ring() (list []events.Event) {
	f.hub.visit(func(follower *follower) { list = follower.ring })
	return list
}

// pollSilent polls twice, because the first poll passes over a follower that has heard something.
func (f *fixture) pollSilent() {
	f.t.Helper()
	require.NoError(f.t, f.hub.poll(f.ctx))
	require.NoError(f.t, f.hub.poll(f.ctx))
}

// run starts the hub's loops for the rest of the test.
func (f *fixture) run() {
	ctx, cancel := context.WithCancel(f.ctx)
	done := make(chan error)
	go func() { done <- f.hub.Run(ctx) }()
	f.t.Cleanup(func() {
		cancel()
		require.NoError(f.t, <-done)
	})
}

func (f *fixture) open(from int) *Reader {
	f.t.Helper()
	r, _, err := f.hub.Open(f.ctx, tenant, f.id, from)
	require.NoError(f.t, err)
	f.t.Cleanup(r.Close)
	return r
}

// expect checks that a reader's next events are exactly these.
func (f *fixture) expect(r *Reader, want []events.Event) {
	f.t.Helper()
	var got []events.Event
	for len(got) < len(want) {
		list, err := r.Next(f.ctx, nil)
		require.NoError(f.t, err)
		got = append(got, list...)
	}
	require.Equal(f.t, sequences(want), sequences(got))
	for i := range want {
		require.Equal(f.t, want[i], got[i])
	}
}

// expectEnd checks that a reader has no more events, and never will.
func (f *fixture) expectEnd(r *Reader) {
	f.t.Helper()
	_, err := r.Next(f.ctx, nil)
	require.ErrorIs(f.t, err, io.EOF)
}

// expectNothingYet checks that a reader has no event now, and is willing to wait.
func (f *fixture) expectNothingYet(r *Reader) {
	f.t.Helper()
	list, err := r.Next(f.ctx, time.After(0))
	require.NoError(f.t, err)
	require.Empty(f.t, sequences(list))
}

// readAll reads to the end of the log. Unlike the fixture's checks, it may run on any goroutine.
func readAll(ctx context.Context, r *Reader) ([]events.Event, error) {
	var all []events.Event
	for {
		list, err := r.Next(ctx, nil)
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		if err != nil {
			return all, err
		}
		all = append(all, list...)
	}
}

// sequences returns events' numbers, which are easier to read in a failure than their data.
func sequences(list []events.Event) []int {
	numbers := make([]int, len(list))
	for i, event := range list {
		numbers[i] = event.Sequence
	}
	return numbers
}
