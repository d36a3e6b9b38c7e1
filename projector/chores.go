package projector

import (
	"context"
	"errors"
	"time"

	"respool/events"
	"respool/internal/wait"
	"respool/store"
)

const (
	choreEvery = time.Second
	jobBatch   = 2000
	sealBatch  = 64
	eraseBatch = 256
	// With busyFrom responses running, housekeeping waits up to maxPutOff for a lull.
	busyFrom  = 100
	maxPutOff = 10 * time.Second
)

func (p *Projector) promptPiece(ctx context.Context, r events.PromptRequest) ([]byte, error) {
	piece, err := bounded(ctx, func(ctx context.Context) ([]byte, error) { return p.Store.PromptPiece(ctx, r) })
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil // it has ended, and the run is about to be stopped
	}
	return piece, err
}

func (p *Projector) rememberWorker(ctx context.Context, a events.Announcement) error {
	return boundedDo(ctx, func(ctx context.Context) error { return p.Store.RememberWorker(ctx, &a) })
}

// dispatch keeps the job queue in being, and publishes again whatever is
// unfinished and has no run.
func (p *Projector) dispatch(ctx context.Context) {
	var queueBorn time.Time
	for {
		born, err := p.ensureQueue(ctx)
		p.ready.Store(err == nil)
		if err == nil {
			lost := p.requeue.Swap(false) || !born.Equal(queueBorn)
			queueBorn = born
			err = boundedDo(ctx, func(ctx context.Context) error { return p.publishDue(ctx, lost) })
		}
		if err != nil {
			p.requeue.Store(true)
			p.warn(ctx, "could not dispatch jobs", err)
		}
		if !wait.For(ctx, wait.UntilNextTick(choreEvery)) {
			return
		}
	}
}

func (p *Projector) ensureQueue(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	queue, err := p.Bus.EnsureQueue(ctx, p.Replicas)
	p.metrics.queueBytes.Set(float64(queue.Bytes))
	return queue.Created, err
}

func (p *Projector) publishDue(ctx context.Context, all bool) error {
	held := *p.held.Load()
	if all {
		if err := p.Store.MakeDue(ctx, held); err != nil {
			return err
		}
	}
	jobs, err := p.Store.DueJobs(ctx, held, jobBatch)
	for _, job := range jobs {
		p.Bus.Dispatch(job)
	}
	return err
}

// keepHouse seals finished logs and erases hidden responses, a batch at a time.
func (p *Projector) keepHouse(ctx context.Context) {
	reachable, caughtUp := time.Now(), time.Now()
	for delay := choreEvery; wait.For(ctx, delay); {
		began := time.Now()
		if p.busy.Load() && began.Sub(caughtUp) < maxPutOff {
			delay = choreEvery
			continue
		}
		more := p.seal(ctx)
		// After an outage, readers get time to renew their hold before anything goes.
		var err error
		if time.Since(reachable) > store.Linger {
			var erased int
			erased, err = bounded(ctx, func(ctx context.Context) (int, error) { return p.Store.Erase(ctx, eraseBatch) })
			p.warn(ctx, "could not erase responses", err)
			more = more || erased == eraseBatch
		} else {
			err = boundedDo(ctx, p.Store.Ping)
		}
		if err != nil {
			reachable = time.Now()
		}
		if delay = wait.UntilNextTick(choreEvery); more {
			// Half the time at most, so that a burst of endings does not slow the tokens.
			delay = time.Since(began)
		} else {
			caughtUp = time.Now()
		}
	}
}

// seal reports whether a whole batch was waiting.
func (p *Projector) seal(ctx context.Context) bool {
	if !p.unsealed.Swap(false) {
		return false
	}
	sealed, err := bounded(ctx, func(ctx context.Context) (int, error) { return p.Store.Seal(ctx, *p.held.Load(), sealBatch) })
	if p.warn(ctx, "could not seal logs", err); sealed > 0 || err != nil {
		p.unsealed.Store(true) // a long log takes several steps
	}
	return err == nil && sealed == sealBatch
}

// forgetOld hides the responses, and removes the idempotency keys, webhooks and
// conversations, whose time has passed.
func (p *Projector) forgetOld(ctx context.Context) {
	steps := []func(context.Context, int) (int, error){p.Store.ForgetKeys, p.Store.ForgetWebhooks}
	every := 10 * time.Second
	if p.Retention > 0 {
		every = max(min(every, p.Retention/2), choreEvery)
		for _, expire := range []func(context.Context, time.Duration, int) (int, error){p.Store.Expire, p.Store.ExpireConversations} {
			steps = append(steps, func(ctx context.Context, limit int) (int, error) { return expire(ctx, p.Retention, limit) })
		}
	}
	for delay := choreEvery; wait.For(ctx, delay); {
		began, more := time.Now(), false
		for _, step := range steps {
			removed, err := bounded(ctx, func(ctx context.Context) (int, error) { return step(ctx, eraseBatch) })
			p.warn(ctx, "could not remove what has expired", err)
			more = more || removed == eraseBatch
		}
		if delay = wait.UntilNextTick(every); more {
			delay = time.Since(began)
		}
	}
}
