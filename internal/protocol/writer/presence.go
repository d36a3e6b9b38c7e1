package writer

import (
	"maps"
	"slices"
	"time"

	"respool/events"
	"respool/projector/fold"
)

// This file finds dead workers before their timeout. A worker is dead if it is
// silent and NATS has no subscription of it. One that is frozen or starved keeps
// its subscription, and so keeps its runs until Config.WorkerTimeout.

const (
	// deadSilence is three heartbeats. A worker that only lost its connection is back well within it.
	deadSilence = 1200 * time.Millisecond
	// inheritedSilence is how long a run counts as silent when it is loaded. A worker that died
	// with its projector is found that much sooner, and a living one still has time for a heartbeat.
	inheritedSilence = 600 * time.Millisecond
	// reconnectGrace is how long no worker is taken for dead after this process has had trouble
	// with NATS. The workers may have had the same trouble, and may be slower to connect again.
	reconnectGrace = 3 * time.Second
)

// An owner is the worker of a response's run.
type owner struct {
	// name is empty if the worker does not show its presence, as one of the first release does not.
	name    string
	heardAt time.Time
}

func ownerOf(start *events.Start, heardAt time.Time) owner {
	if !start.ShowsPresence {
		return owner{}
	}
	return owner{name: start.Worker, heardAt: heardAt}
}

// inheritedOwner finds the owner of a response that has just been loaded.
func inheritedOwner(log []events.Delta, state fold.State, now time.Time) owner {
	if !state.Running {
		return owner{}
	}
	for i := range slices.Backward(log) {
		if start := log[i].Start; start != nil && start.Run == state.Run {
			return ownerOf(start, now.Add(-inheritedSilence))
		}
	}
	return owner{}
}

// presence is what the pings have shown.
type presence struct {
	// absent are the workers that the round's ping did not find, and askedAt is when it was sent.
	absent  []string
	askedAt time.Time

	reconnects uint64
	// doubtfulUntil is the end of the reconnectGrace.
	doubtfulUntil time.Time
}

func (o owner) silentAt(at time.Time) bool { return o.name != "" && at.Sub(o.heardAt) >= deadSilence }

// silentWorkers returns the workers to ask NATS about, in order.
func (w *Writer) silentWorkers() []string {
	silent := map[string]bool{}
	for _, r := range w.running {
		if r.owner.silentAt(w.now) {
			silent[r.owner.name] = true
		}
	}
	return slices.Sorted(maps.Keys(silent))
}

func (w *Writer) ping(workers []string) {
	w.presence.askedAt = w.now
	w.ask(pinging, Ping{Workers: workers})
}

func (w *Writer) notePresence(result Result) {
	p := &w.presence
	if result.Err != nil || result.Reconnects != p.reconnects {
		p.doubtfulUntil = w.now.Add(reconnectGrace)
	}
	p.reconnects = result.Reconnects
	if p.askedAt.After(p.doubtfulUntil) {
		p.absent = result.AbsentWorkers
	}
}

// loseDeadWorkers ends the attempts of the absent workers, except those that have been heard from since the ping.
func (w *Writer) loseDeadWorkers() {
	p := &w.presence
	if len(p.absent) == 0 {
		return
	}
	var controls []control
	for _, id := range slices.Sorted(maps.Keys(w.running)) {
		o := w.running[id].owner
		if o.silentAt(p.askedAt) && slices.Contains(p.absent, o.name) {
			controls = append(controls, control{id: id, delta: events.Delta{Kind: events.KindLost}})
		}
	}
	w.scheduleControls(controls)
}
