package worker

import (
	"context"
	"sync"
	"time"

	"respool/internal/bus"
	"respool/internal/protocol/slots"
	"respool/internal/schedule"
	"respool/internal/wait"
)

// A projector of the first release has no dispatcher, and puts its jobs in the job stream. This file pulls them.

const (
	// firstReleaseFor is how long after its last answer such a projector is taken to be there.
	firstReleaseFor = 10 * time.Second
	// headStart lets interactive jobs take a freed slot before background ones do.
	headStart = 15 * time.Millisecond
)

// firstRelease knows whether a projector of the first release has answered an announcement lately.
type firstRelease struct {
	mu         sync.Mutex
	answeredAt time.Time
	// appeared is closed, and replaced, at each answer.
	appeared chan struct{}
}

func (f *firstRelease) noteAnswer() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answeredAt = time.Now()
	close(f.appeared)
	f.appeared = make(chan struct{})
}

// isThere also returns a channel that closes at the next answer.
func (f *firstRelease) isThere() (bool, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return time.Since(f.answeredAt) < firstReleaseFor, f.appeared
}

// pull takes a lane's jobs whenever such a projector is there, until ctx ends.
func (e *engineLoop) pull(ctx, generating context.Context, lane bus.Lane) {
	puller := e.worker.Bus.Puller(lane)
	await := func(change <-chan struct{}) {
		select {
		case <-ctx.Done():
		case <-change:
		}
	}
	for ctx.Err() == nil {
		isThere, appeared := e.worker.firstRelease.isThere()
		if !isThere {
			await(appeared)
			continue
		}
		room, changed := e.worker.board.roomToPull(e.index, lane.Background)
		if room > 0 {
			e.pullOnce(ctx, generating, puller, room)
			continue
		}
		await(changed)
		if lane.Background {
			wait.For(ctx, headStart)
		}
	}
}

// pullOnce asks for as many jobs as there is room for. Other lanes and the dispatcher
// share the slots, so a job may find them taken after all, and goes back.
func (e *engineLoop) pullOnce(ctx, generating context.Context, puller *bus.Puller, room int) {
	w := e.worker
	round, endRound := context.WithCancel(ctx)
	defer endRound()
	err := puller.Pull(round, room, func(delivery *bus.Delivery) {
		if w.board.find(schedule.KeyOf(&delivery.Job)) != nil {
			delivery.Done()
			return
		}
		admitted := round.Err() == nil && e.admitPulled(generating, delivery)
		if !admitted {
			// Stop asking first, or the job would come straight back here.
			endRound()
			delivery.GiveBack()
		}
	})
	if err != nil {
		w.Log.Debug("could not pull jobs", "error", err)
		wait.For(ctx, retryAfter)
	}
}

func (e *engineLoop) admitPulled(generating context.Context, delivery *bus.Delivery) bool {
	x := e.worker.newExecution(generating, delivery)
	return e.worker.board.admit(x, func(state *slots.State, now time.Time) *slots.Run {
		return state.Pulled(now, e.index, delivery.Job, x)
	})
}

// keepDelivery keeps a pulled job from other workers until settle is called, with whether it is still wanted.
func keepDelivery(delivery *bus.Delivery) (settle func(isWanted bool)) {
	if delivery == nil {
		return func(bool) {}
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for wait.For(ctx, bus.AckWait/3) {
			delivery.Keep()
		}
	}()
	return func(isWanted bool) {
		stop()
		if isWanted {
			delivery.GiveBack()
		} else {
			delivery.Done()
		}
	}
}
