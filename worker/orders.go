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

// report sends the worker's reports until ctx ends, and then the last one.
func (w *Worker) report(ctx context.Context) {
	shown := w.board.statuses(len(w.engines))
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-w.board.mayReport:
		case <-timer.C:
		}
		report, untilNext := w.board.nextReport()
		timer.Reset(untilNext)
		if report != nil {
			w.Bus.SendReport(report)
			shown = w.showHealth(shown)
		}
	}
}

// showHealth logs and announces how the engines differ from before, and returns their statuses.
func (w *Worker) showHealth(before []slots.Status) []slots.Status {
	statuses := w.board.statuses(len(w.engines))
	for i, status := range statuses {
		if status.Health != before[i].Health || status.Slots != before[i].Slots {
			w.changed.Notify()
		}
		if status.Health != before[i].Health {
			w.engines[i].logHealth(before[i].Health, status)
		}
	}
	return statuses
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
