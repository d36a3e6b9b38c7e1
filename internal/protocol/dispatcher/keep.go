package dispatcher

import (
	"slices"
	"time"

	"respool/internal/schedule"
)

// A worker reports a broken stream at once, but the next attempt's ticket comes only after a commit. Any job
// that waits would take the slot in between, and the stream would stand still for that job's whole generation.

// keepSlotFor bounds the wait for that ticket, which never comes if the response has ended.
const keepSlotFor = 500 * time.Millisecond

// A keptSlot is that of a run which has broken off. No job gets it until the next attempt can compete for it.
type keptSlot struct {
	schedule.Key
	engine *engine
	since  time.Time
}

func (d *Dispatcher) keepSlot(r *run) {
	r.engine.keptSlots++
	d.keptSlots = append(d.keptSlots, keptSlot{Key: schedule.KeyOf(&r.job.Job), engine: r.engine, since: d.now})
}

func (d *Dispatcher) releaseSlots(isDue func(keptSlot) bool) {
	for _, kept := range d.keptSlots {
		if isDue(kept) {
			kept.engine.keptSlots--
		}
	}
	d.keptSlots = slices.DeleteFunc(d.keptSlots, isDue)
}
