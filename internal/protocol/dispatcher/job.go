package dispatcher

import (
	"cmp"
	"time"

	"github.com/google/btree"

	"respool/events"
	"respool/internal/schedule"
)

// A job is one attempt of a response.
type job struct {
	schedule.Ticket
	state jobState
	// lacksTicket is set for a job that was found running, until its ticket has been read. Only its key is known.
	lacksTicket bool
	// adoptedRun is the run in which it was found.
	adoptedRun *run
	// seenInPass is the latest pass over the store's waiting responses that had this one.
	seenInPass int
	// waitUntil is when a postponed job joins its queue, or when a job that waits for a warm engine takes any other.
	waitUntil time.Time
	// queue is set while the job is queued or waits for a warm engine.
	queue *queue
}

type jobState int

const (
	// postponed: it waits out the delay that follows a failure.
	postponed jobState = iota
	queued
	// awaitingWarm: its turn has come, and it waits a little for the engine that has its prompt in its cache.
	awaitingWarm
	// placed: it has a run.
	placed
)

// A rank is a place in the order of service. A lower one is served first.
type rank int

const (
	interruptedRank rank = iota
	priorityRank
	interactiveRank
	backgroundRank
	flexRank
	ranks
)

func (j *job) classRank() rank {
	switch j.Class() {
	case schedule.Priority:
		return priorityRank
	case schedule.Interactive:
		return interactiveRank
	case schedule.Background:
		return backgroundRank
	}
	return flexRank
}

// interrupted is false for a job that was paused, or turned away by a busy engine.
func (j *job) interrupted() bool { return j.Attempt > 1 && !j.Retry.Yielded }

func (j *job) rank() rank {
	if j.interrupted() {
		return interruptedRank
	}
	return j.classRank()
}

// A jobSet keeps jobs in an order.
type jobSet = btree.BTreeG[*job]

// treeDegree suits sets of any size here: from one job to some hundred thousand.
const treeDegree = 16

func newJobSet(less func(a, b *job) bool) *jobSet { return btree.NewG(treeDegree, less) }

func dueSooner(a, b *job) bool {
	return cmp.Or(a.waitUntil.Compare(b.waitUntil), cmp.Compare(a.ResponseID, b.ResponseID)) < 0
}

func servedSooner(a, b *job) bool {
	byTime := cmp.Or(a.Demand.Deadline.Compare(b.Demand.Deadline), a.AcceptedAt.Compare(b.AcceptedAt))
	return cmp.Or(byTime, cmp.Compare(a.ResponseID, b.ResponseID)) < 0
}

// admit takes a ticket from an API or from the store. It may be older than what the dispatcher knows.
func (d *Dispatcher) admit(ticket *schedule.Ticket) {
	if ticket.ForExecutor() {
		ticket = asToolWork(*ticket)
	}
	known := d.jobs[ticket.ResponseID]
	switch {
	case known == nil:
	case known.Attempt > ticket.Attempt:
		return
	case known.Attempt == ticket.Attempt && known.lacksTicket:
		known.Ticket, known.lacksTicket = *ticket, false
		d.classify(known.adoptedRun)
		return
	case known.Attempt == ticket.Attempt && (known.state == placed || !ticket.Running):
		return
	default:
		d.forget(known)
	}
	d.releaseSlots(func(kept keptSlot) bool { return kept.ResponseID == ticket.ResponseID && kept.Attempt < ticket.Attempt })
	if ticket.Running {
		return
	}
	j := &job{Ticket: *ticket, state: postponed, seenInPass: d.survey.pass, waitUntil: d.now.Add(ticket.Retry.Delay)}
	d.jobs[j.ResponseID] = j
	if j.Background && j.HasReader {
		d.readAt[j.ResponseID] = d.now
	}
	if ticket.Retry.Delay > 0 {
		d.postponed.ReplaceOrInsert(j)
		return
	}
	d.beginWaiting(j)
}

// asToolWork returns a ticket that waits for an executor, in its own class, and demands nothing of an engine.
func asToolWork(ticket schedule.Ticket) *schedule.Ticket {
	ticket.Model = schedule.ToolsModel
	ticket.Demand = schedule.Demand{Class: ticket.Demand.Class, Deadline: ticket.Demand.Deadline, HasSteps: true}
	return &ticket
}

func (d *Dispatcher) queueDueJobs() {
	for {
		j, found := d.postponed.Min()
		if !found || j.waitUntil.After(d.now) {
			return
		}
		d.postponed.Delete(j)
		d.beginWaiting(j)
	}
}

func (d *Dispatcher) beginWaiting(j *job) {
	d.enqueue(j)
	if !j.Demand.HasSteps {
		d.effects.Queued = append(d.effects.Queued, j.Job)
	}
}

// forget drops a job. If it has a run, that keeps its slot until its worker says otherwise.
func (d *Dispatcher) forget(j *job) {
	switch j.state {
	case postponed:
		d.postponed.Delete(j)
	case queued, awaitingWarm:
		pool := j.queue.group.pool
		dequeue(j)
		if pool.waiting == 0 {
			pool.passedOverAt = time.Time{}
		}
	}
	if d.jobs[j.ResponseID] == j {
		delete(d.jobs, j.ResponseID)
	}
}

// forgetIfWaiting is for a response that has ended, or is about to.
func (d *Dispatcher) forgetIfWaiting(responseID string) {
	if j := d.jobs[responseID]; j != nil && j.state != placed {
		d.forget(j)
	}
}

// readerTimeout allows for one lost notice.
const readerTimeout = 2*events.NoticeEvery + 100*time.Millisecond

func (d *Dispatcher) takeNotice(notice *events.Notice) {
	for _, id := range notice.Attached {
		if j := d.jobs[id]; j != nil && (j.Background || j.lacksTicket) {
			d.readAt[id] = d.now
		}
	}
	for _, id := range notice.Cancelled {
		d.forgetIfWaiting(id)
	}
}

// mayHaveReader is true of every response until a new dispatcher has had time to hear of the readers.
func (d *Dispatcher) mayHaveReader(j *job) bool {
	return !j.Background || d.now.Sub(d.leadingSince) < readerTimeout || d.now.Sub(d.readAt[j.ResponseID]) < readerTimeout
}
