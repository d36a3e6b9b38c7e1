package writer

import (
	"maps"
	"slices"
	"time"

	"respool/store"
)

// leases are those that the writer believes it holds. Only a commit can tell for certain.
type leases struct {
	held []store.Lease
	// askedAt is when the latest renewal was sent, and renewedAt is when the latest that succeeded was.
	askedAt, renewedAt time.Time
	// busDown is set while NATS does not answer, and busDownAt is since when.
	busDown   bool
	busDownAt time.Time
}

// Held returns the partitions that the writer believes it holds, in order.
func (w *Writer) Held() []int {
	partitions := make([]int, len(w.leases.held))
	for i, lease := range w.leases.held {
		partitions[i] = lease.Partition
	}
	slices.Sort(partitions)
	return partitions
}

func (w *Writer) leaseOf(partition int) (store.Lease, bool) {
	for _, lease := range w.leases.held {
		if lease.Partition == partition {
			return lease, true
		}
	}
	return store.Lease{}, false
}

func (w *Writer) renewalDue() bool {
	return w.isDue(w.leases.renewedAt, min(w.config.Lease/4, time.Second))
}

// keepLeases renews the leases if that is due. Between renewals, it watches for the leases of other projectors to run out.
func (w *Writer) keepLeases() {
	switch {
	case w.renewalDue() && len(w.lanes.running) > 0:
		w.lanes.renewalWaits = true
	case w.renewalDue():
		w.lanes.renewalWaits, w.lanes.changed = false, true
		w.leases.askedAt = w.now
		w.ask(renewing, RenewLeases{Owner: w.config.Name, Lease: w.config.Lease, NewestFold: w.config.NewestFold})
	case len(w.leases.held) < store.Partitions:
		w.ask(lookingForPartition, LookForPartition{})
	}
}

func (w *Writer) afterLookingForPartition(found bool, err error) {
	w.warn("could not look for a free partition", err)
	if found {
		w.renewNext()
	}
}

// afterPing gives up the partitions once NATS has been silent for half a lease.
// This projector hears no worker, and another one may.
func (w *Writer) afterPing(err error) {
	if err == nil {
		w.leases.busDown = false
		return
	}
	if !w.leases.busDown {
		w.leases.busDown, w.leases.busDownAt = true, w.now
	}
	switch {
	case len(w.leases.held) == 0:
		w.abandonRound()
	case w.now.Sub(w.leases.busDownAt) > w.config.Lease/2:
		w.warn("giving up the partitions until NATS answers", err)
		w.resign()
	}
}

func (w *Writer) afterRenewal(leases []store.Lease, err error) {
	if err != nil {
		w.warn("could not renew the leases", err)
		w.abandonRound()
		return
	}
	w.leases.renewedAt = w.leases.askedAt
	w.setLeases(leases)
}

func (w *Writer) resign() {
	w.abandonRound()
	w.lanes.renewalWaits = false
	w.setLeases(nil)
	w.ask(resigning, ReleaseLeases{Owner: w.config.Name})
}

// setLeases adopts the store's word on what the writer holds. An epoch that has risen by one was raised for
// this writer, since losing a partition and winning it again take one each. After a greater rise, another projector may have written.
func (w *Writer) setLeases(leases []store.Lease) {
	for _, old := range w.leases.held {
		raised := store.Lease{Partition: old.Partition, Epoch: old.Epoch + 1}
		switch {
		case slices.Contains(leases, old):
		case slices.Contains(leases, raised):
			w.raiseEpoch(raised)
		default:
			w.forgetPartition(old.Partition)
			w.effects.LeasesChanged = true
		}
	}
	if len(leases) != len(w.leases.held) {
		w.effects.LeasesChanged = true
	}
	if w.effects.LeasesChanged {
		w.liveness.sweepAtOnce = true
	}
	w.leases.held = leases
}

func (w *Writer) raiseEpoch(raised store.Lease) {
	for _, r := range w.running {
		if r.lease.Partition == raised.Partition {
			r.lease = raised
		}
	}
}

func (w *Writer) forgetPartition(partition int) {
	w.lanes.forgetPartition(partition)
	maps.DeleteFunc(w.running, func(_ string, r *response) bool { return r.lease.Partition == partition })
	maps.DeleteFunc(w.liveness.lastSeen, func(_ string, seen *lastSeen) bool { return seen.partition == partition })
	maps.DeleteFunc(w.refusals, func(id string, _ int) bool { return store.PartitionOf(id) == partition })
}
