package sim

import (
	"time"

	"respool/internal/schedule"
)

// probeEvery is how often a worker asks whether its engine is up.
const probeEvery = 250 * time.Millisecond

// A worker does what package worker does, with one scripted engine.
type worker struct {
	*host
	engine engine
}

func startWorker(e *episode, place int) *worker {
	w := &worker{host: newHost(e, "worker"), engine: engine{kind: e.settings.kindAt(place)}}
	w.take = w.startGeneration
	e.afterIn(w.process, 0, func() { w.probe() })
	e.every(w.process, probeEvery, func() { w.probe() })
	return w
}

func (w *worker) probe() (passed bool) {
	passed = w.e.elapsed >= w.engine.downUntil
	if passed {
		w.slots.Probed(0, []schedule.Model{w.engine.model()}, w.e.settings.Slots)
	} else {
		w.slots.ProbeFailed(0, "down")
	}
	w.report()
	return passed
}

func (w *worker) startGeneration(assignment schedule.Assignment) {
	g := &generation{worker: w, engineWasProven: w.slots.Status(w.e.now(), 0).Proven}
	g.run = w.open(assignment, g, g)
	if g.run != nil {
		g.claim()
	}
}

// stop gives every attempt back.
func (w *worker) stop() {
	w.slots.Stop()
	for _, r := range w.runs {
		w.e.afterIn(w.process, 2*w.e.settings.NetworkDelay, r.work.abort)
	}
}
