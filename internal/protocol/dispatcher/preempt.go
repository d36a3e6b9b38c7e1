package dispatcher

import (
	"cmp"
	"slices"
	"time"

	"respool/internal/schedule"
)

const (
	// pauseTimeout is how long a pause may go unanswered before it is taken for lost.
	pauseTimeout = 300 * time.Millisecond
	// refusalAge is how long a run that could not be paused is left alone.
	refusalAge = time.Second
	// protectedFor is the least time that a run gets when its class was starved. It also gets its first output.
	protectedFor = time.Second
)

// preempt orders one pause for each waiting job that is more urgent than a run in its way.
func (d *Dispatcher) preempt() {
	// promised has the runs whose slots are meant for a job that this call has come to already.
	var promised []*run
	for r := range flexRank {
		for _, m := range d.models {
			for _, l := range m.pools[r].lanes {
				promised = d.preemptFor(l, promised)
			}
		}
	}
}

func (d *Dispatcher) preemptFor(l *lane, promised []*run) []*run {
	foundVictim := true
	l.queues.Ascend(func(q *queue) bool {
		q.jobs.Ascend(func(j *job) bool {
			victim := d.victimFor(j, promised)
			foundVictim = victim != nil
			if foundVictim {
				promised = append(promised, victim)
				d.pause(victim)
			}
			return foundVictim
		})
		return foundVictim
	})
	return promised
}

// victimFor returns the run that should give its slot to a job, or nil if none should.
func (d *Dispatcher) victimFor(j *job, promised []*run) *run {
	l := j.queue.lane
	urgency := l.classRank
	if j.interrupted() && l.classRank == backgroundRank && d.mayHaveReader(j) {
		urgency = interactiveRank // a client is waiting in the middle of a stream
	}
	var victims []*run
	for _, e := range d.enginesOf(l) {
		if e.Health != schedule.Up || e.room(l.classRank) > 0 || !d.mayStart(l, e, false) {
			continue
		}
		for _, r := range e.runs {
			if !r.job.lacksTicket && r.job.classRank() > urgency && d.mayPause(r) && !slices.Contains(promised, r) {
				victims = append(victims, r)
			}
		}
	}
	if victims == nil {
		return nil
	}
	warm := d.warmth.find(j, d.enginesOf(l)).engine
	return slices.MinFunc(victims, func(a, b *run) int {
		return cmp.Or(
			falseFirst(!d.isPausing(a), !d.isPausing(b)),
			cmp.Compare(b.job.classRank(), a.job.classRank()),
			falseFirst(a.engine != warm, b.engine != warm),
			cmp.Compare(a.tokensToReadAgain(), b.tokensToReadAgain()))
	})
}

func (d *Dispatcher) mayPause(r *run) bool {
	switch {
	case d.now.Sub(r.pauseRefusedAt) < refusalAge:
		return false
	case r.protected && (r.stage == schedule.Starting || d.now.Sub(r.placedAt) < protectedFor):
		return false
	}
	class := r.job.Class()
	return class == schedule.Flex || class == schedule.Background && !d.mayHaveReader(r.job)
}

func (d *Dispatcher) isPausing(r *run) bool { return d.now.Sub(r.pauseOrderedAt) < pauseTimeout }

func (r *run) tokensToReadAgain() int { return r.job.Demand.PromptTokens + r.outputTokens }

func (d *Dispatcher) pause(r *run) {
	if d.isPausing(r) {
		return
	}
	r.pauseOrderedAt = d.now
	if r.pool != nil && r.pool.passedOverAt.IsZero() {
		r.pool.passedOverAt = d.now
	}
	orders := d.ordersFor(r.engine.worker)
	orders.Pause = append(orders.Pause, schedule.KeyOf(&r.job.Job))
}
