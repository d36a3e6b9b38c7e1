package worker

import (
	"context"
	"time"

	"respool/internal/protocol/slots"
	"respool/internal/schedule"
)

// obey carries out the dispatcher's orders. The runs that it starts last until generating ends.
func (w *Worker) obey(generating context.Context, orders *schedule.Orders) {
	for _, assignment := range orders.Assign {
		x := w.newExecution(generating, nil)
		w.board.admit(x, func(state *slots.State, now time.Time) *slots.Run { return state.Assign(now, assignment, x) })
	}
	for _, key := range orders.Pause {
		if x := w.board.find(key); x != nil {
			go x.pause() // it may have to ask the engine, and further orders do not wait for that
		}
	}
}

// noteReport logs and announces how the engines differ from the last report, and wakes those that wait to pull jobs.
func (w *Worker) noteReport() {
	w.board.noteReport()
	before := w.shown
	w.shown = w.board.statuses(len(w.engines))
	for i, status := range w.shown {
		if status.Health != before[i].Health || status.Slots != before[i].Slots {
			w.changed.Notify()
		}
		if status.Health != before[i].Health {
			w.engines[i].logHealth(before[i].Health, status)
		}
	}
}

func (e *engineLoop) logHealth(before schedule.Health, status slots.Status) {
	log := e.worker.Log.With("engine", e.engine.String())
	switch status.Health {
	case schedule.Up:
		if before != schedule.Down { // the probes log that
			log.Info("the engine takes work again", "slots", status.Slots)
		}
	case schedule.Busy:
		log.Info("the engine is busy", "reason", status.Reason)
	case schedule.Out:
		log.Warn("took the engine out", "reason", status.Reason)
	case schedule.OnTrial:
		log.Info("the engine is on trial", "reason", status.Reason)
	case schedule.Down:
		if status.Reason != slots.ReasonStopping {
			log.Warn("the engine is down", "reason", status.Reason)
		}
	}
}
