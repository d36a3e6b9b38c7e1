package sim

import (
	"time"

	"respool/internal/protocol/dispatcher"
	"respool/internal/schedule"
)

// A dispatch is a real dispatcher in a simulated shell, which does what package dispatch does.
type dispatch struct {
	*process
	e    *episode
	core *dispatcher.Dispatcher
	// wakeAt is when the earliest timer for the core is set.
	wakeAt time.Time
}

func startDispatch(e *episode, p *process) *dispatch {
	d := &dispatch{process: p, e: e, core: dispatcher.New(dispatcher.Config{Name: p.name})}
	e.afterIn(p, 0, d.work)
	return d
}

// sendToDispatcher sends to every one that takes itself for the fleet's. For a while after a takeover there can be two.
func (e *episode) sendToDispatcher(from *process, message dispatcher.Message) {
	for _, p := range e.projectors {
		if d := p.dispatch; d != nil && d.core.Leading() {
			e.send(from, d.process, func() {
				d.core.Receive(e.now(), message)
				d.work()
			})
		}
	}
}

func (d *dispatch) work() {
	e := d.e
	effects := d.core.Next(e.now())
	for _, orders := range effects.Orders {
		d.sendOrders(orders.Worker, orders.Orders)
	}
	if effects.WarmPlacements > 0 {
		e.report.Activity["assignments to a warm engine"] += effects.WarmPlacements
	}
	if effects.Query != nil {
		d.startQuery(effects.Query)
	}
	at := d.core.NextAt()
	if d.wakeAt.After(e.now()) && !at.Before(d.wakeAt) {
		return
	}
	d.wakeAt = at
	e.afterIn(d.process, at.Sub(e.now()), func() {
		if d.wakeAt.Equal(at) {
			d.work()
		}
	})
}

func (d *dispatch) sendOrders(name string, orders schedule.Orders) {
	e := d.e
	if h := e.hostNamed(name); h != nil {
		e.send(d.process, h.process, func() { h.obey(orders) })
	}
	for _, key := range orders.Pause {
		if class := e.ledger.responses[key.ResponseID].class; class != schedule.Background && class != schedule.Flex {
			e.fail(errWrongPause, "%s is of the class %s", key.ResponseID, class)
		}
	}
}

// startQuery reads the store at one moment, and delivers the result at a later one, by which it may be out of date.
func (d *dispatch) startQuery(query *dispatcher.Query) {
	e := d.e
	back := e.around(e.settings.StoreDelay / 2)
	if e.faulty && e.chance(e.settings.QueryFaults) {
		back = e.upTo(pick(e.dice, 100*time.Millisecond, 3*time.Second, longestFault))
		e.noteFault("a dispatcher's query is slow", d.name)
		e.disturb(back)
	}
	e.after(e.around(e.settings.StoreDelay/2), func() {
		result := dispatcher.Result{Err: errConnection}
		if e.reachesStore(d.process) {
			result = query.Run(background, e.store)
		}
		e.afterIn(d.process, back, func() {
			d.core.Complete(e.now(), result)
			d.work()
		})
	})
}
