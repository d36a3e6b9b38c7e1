package sim

import (
	"time"

	"respool/events"
)

// ackWait is how long a delivered job may go unanswered before it is delivered again.
const ackWait = 5 * time.Second

// A jobQueue stands for the JetStream stream: it has each job once, and delivers it at least once.
type jobQueue struct {
	e *episode
	// queued has the jobs that are not done. Those in waiting are not with a worker.
	queued  map[events.Job]bool
	waiting []events.Job
}

func newJobQueue(e *episode) *jobQueue {
	q := &jobQueue{e: e, queued: map[events.Job]bool{}}
	// The end of a fault frees slots without a word to the queue.
	e.every(nil, time.Second/4, q.deliver)
	return q
}

func (q *jobQueue) publish(from *process, job events.Job) {
	if !q.e.onBus(from) || q.queued[job] {
		return
	}
	if q.e.faulty && q.e.chance(q.e.settings.MessageFaults) {
		q.e.noteMessageFault("dropped", 0)
		return
	}
	q.queued[job] = true
	q.waiting = append(q.waiting, job)
	q.deliver()
}

func (q *jobQueue) done(from *process, job events.Job) {
	if q.e.onBus(from) {
		delete(q.queued, job)
	}
}

func (q *jobQueue) wipe() {
	q.queued, q.waiting = map[events.Job]bool{}, nil
	for _, p := range q.e.projectors {
		p.publishAll = true
	}
}

func (q *jobQueue) deliver() {
	for len(q.waiting) > 0 {
		w := q.freeWorker()
		if w == nil {
			return
		}
		job := q.waiting[0]
		// A job that stays at the head goes to a second run too, and the two race for the attempt.
		if q.e.faulty && q.e.chance(q.e.settings.MessageFaults) {
			q.e.noteMessageFault("repeated", 0)
		} else {
			q.waiting = q.waiting[1:]
		}
		q.redeliverUnlessAnswered(w.take(job))
	}
}

func (q *jobQueue) freeWorker() *worker {
	workers := q.e.workers
	first := q.e.IntN(len(workers))
	for i := range workers {
		if w := workers[(first+i)%len(workers)]; w.wantsJob() {
			return w
		}
	}
	return nil
}

func (q *jobQueue) redeliverUnlessAnswered(r *run) {
	q.e.after(ackWait, func() {
		w := r.link.worker
		switch {
		case !q.queued[r.job]:
		case r.stage == claiming && q.e.awake(w.process) && q.e.onBus(w.process):
			q.redeliverUnlessAnswered(r) // the worker says that it is still at it
		default:
			q.waiting = append(q.waiting, r.job)
		}
	})
}
