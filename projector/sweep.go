package projector

import (
	"context"
	"fmt"
	"time"

	"respool/events"
	"respool/store"
)

// A watch holds, on the projector's clock, when a response's worker and its
// readers were last heard of.
type watch struct {
	partition   int
	run, reader time.Duration
}

func (p *Projector) noteRun(id string) {
	if w := p.watches[id]; w != nil {
		w.run = p.clock
	}
}

func (p *Projector) noteReaders(ids []string) {
	for _, id := range ids {
		if w := p.watches[id]; w != nil {
			w.reader = p.clock
		}
	}
}

func (p *Projector) tick() time.Duration { return min(p.Lease/5, 500*time.Millisecond) }

// tend renews the leases, and acts on whatever has been silent for too long.
func (p *Projector) tend(ctx context.Context) {
	p.busy.Store(len(p.running) >= busyFrom)
	// With nothing to time, once for each renewal is enough.
	if len(p.running)+len(p.watches) == 0 && !p.renewalDue() {
		return
	}
	connected := p.hearsWorkers(ctx)
	if !connected && len(p.partitions) == 0 {
		return
	}
	if err := p.renew(ctx); err != nil {
		p.warn(ctx, "could not renew the leases", err)
		return
	}
	if batch := p.takeWaiting(); len(batch) > 0 {
		p.turn(ctx, batch, nil)
	}
	concerns, err := bounded(ctx, func(ctx context.Context) ([]store.Concern, error) {
		return p.Store.Concerns(ctx, *p.held.Load(), p.QueueTimeout)
	})
	if err != nil {
		p.warn(ctx, "could not sweep", err)
		return
	}
	if connected && len(p.inbox) < cap(p.inbox)/2 {
		p.clock += p.tick()
	}
	watches := make(map[string]*watch, len(concerns))
	var orders []order
	for _, c := range concerns {
		w := p.watches[c.ID]
		if w == nil {
			w = &watch{partition: c.Partition, run: p.clock, reader: p.clock}
		}
		if !c.Running {
			w.run = p.clock
		}
		watches[c.ID] = w
		if delta, ok := p.judge(c, w); ok {
			orders = append(orders, order{c.ID, delta})
		}
	}
	p.watches, p.swept = watches, true
	// In small turns, since each order may load a whole log.
	for len(orders) > 0 {
		count := min(len(orders), 256)
		p.turn(ctx, nil, orders[:count])
		orders = orders[count:]
	}
}

func (p *Projector) judge(c store.Concern, w *watch) (events.Delta, bool) {
	// The clock moves in whole ticks, so a sign of life may be a tick later than noted.
	silent := func(since, limit time.Duration) bool { return p.clock-since >= limit+p.tick() }
	grace := time.Duration(c.GraceMS) * time.Millisecond
	switch {
	case c.Cancel != "":
		return events.Delta{Kind: events.KindCancel, Text: c.Cancel}, true
	case grace > 0 && silent(w.reader, grace+events.NoticeEvery):
		return events.Delta{Kind: events.KindCancel, Text: events.CancelNoReader}, true
	case c.Overdue:
		return events.Delta{Kind: events.KindAbandon, Text: fmt.Sprintf("No worker took the response within %s.", p.QueueTimeout)}, true
	case c.Running && (silent(w.run, p.Lease) || p.Alone && !p.swept && p.running[c.ID] == nil):
		return events.Delta{Kind: events.KindLost}, true
	}
	return events.Delta{}, false
}
