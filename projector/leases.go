package projector

import (
	"context"
	"maps"
	"slices"
	"time"

	"respool/events"
	"respool/internal/bus"
	"respool/store"
)

// A partition is one that the projector believes it holds. Only a commit can
// tell for certain.
type partition struct {
	lease        store.Lease
	subscription bus.Subscription
}

// hearsWorkers reports whether NATS answers. A projector that has been cut off
// for half a lease makes way for one that may not be.
func (p *Projector) hearsWorkers(ctx context.Context) bool {
	if p.Bus.Ping() == nil {
		p.cutOffAt = time.Time{}
		return true
	}
	if p.cutOffAt.IsZero() {
		p.cutOffAt = time.Now()
	}
	if time.Since(p.cutOffAt) > p.Lease/2 && len(p.partitions) > 0 {
		p.Log.Warn("giving up the partitions until NATS answers")
		p.resign(ctx)
	}
	return false
}

func (p *Projector) renewalDue() bool {
	return time.Since(p.renewedAt) >= min(p.Lease/5, 900*time.Millisecond)
}

// renew extends the leases when that is due, and follows any change of hands.
func (p *Projector) renew(ctx context.Context) error {
	if !p.renewalDue() {
		return nil
	}
	leases, err := bounded(ctx, func(ctx context.Context) ([]store.Lease, error) {
		return p.Store.RenewLeases(ctx, p.Name, p.Lease)
	})
	if err != nil {
		return err
	}
	p.renewedAt = time.Now()
	p.hold(ctx, leases)
	return nil
}

// settle fences off a commit whose outcome is unknown, and reports whether the
// projector may go on. That commit could otherwise land after the log has been
// read again, ended and sealed, when no key is left to refuse it.
func (p *Projector) settle(ctx context.Context) bool {
	if !p.inDoubt {
		return true
	}
	leases, err := bounded(ctx, func(ctx context.Context) ([]store.Lease, error) { return p.Store.AdvanceEpochs(ctx, p.Name) })
	if p.warn(ctx, "could not fence off a commit", err); err != nil {
		return false
	}
	p.inDoubt = false
	p.hold(ctx, leases)
	return true
}

func (p *Projector) hold(ctx context.Context, leases []store.Lease) {
	changed := false
	for id, held := range p.partitions {
		if !slices.Contains(leases, held.lease) {
			held.subscription.Cancel()
			delete(p.partitions, id)
			maps.DeleteFunc(p.running, func(_ string, r *response) bool { return r.lease.Partition == id })
			maps.DeleteFunc(p.watches, func(_ string, w *watch) bool { return w.partition == id })
			changed = true
		}
	}
	for _, lease := range leases {
		if p.partitions[lease.Partition] == nil {
			p.partitions[lease.Partition] = &partition{lease, p.Bus.ServePartition(lease.Partition,
				func(frame *bus.Frame) { p.receive(message{frame: frame}) },
				func(notice *events.Notice) { p.receive(message{notice: notice}) },
				func(r events.PromptRequest) ([]byte, error) { return p.promptPiece(ctx, r) })}
			changed = true
		}
	}
	if changed {
		p.held.Store(new(slices.Sorted(maps.Keys(p.partitions))))
		p.requeue.Store(true)
		p.unsealed.Store(true)
		p.metrics.partitions.Set(float64(len(leases)))
		p.Log.Debug("partitions changed hands", "held", len(leases))
	}
}

// resign frees the partitions, so that a successor need not wait out the lease.
func (p *Projector) resign(ctx context.Context) {
	p.hold(ctx, nil)
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := p.Store.ReleaseLeases(ctx, p.Name); err != nil {
		p.Log.Warn("could not give up the partitions", "error", err)
	}
}
