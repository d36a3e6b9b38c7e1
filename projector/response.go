package projector

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"respool/events"
	"respool/projector/fold"
	"respool/store"
)

// A response is an unfinished one in the projector's memory.
type response struct {
	id        string
	tenant    string
	lease     store.Lease
	createdAt time.Time
	loadedAt  time.Time
	trace     string
	fold      *fold.Fold
	// prompt is kept until the first run has been sent it.
	prompt []byte

	// committed is the fold's state as of the last commit, and nextDelta and
	// nextSequence are where the stored log ends.
	committed    fold.State
	nextDelta    int
	nextSequence int
	// short is the stored log, until it grows long.
	short *store.ShortLog
	// pending is what has been folded since.
	pending []events.Delta
	// broken is set once the fold has panicked.
	broken    bool
	hasOutput bool
	// putOffAt is when its ending first had to wait for a later turn.
	putOffAt time.Time
	// justLoaded is set during the turn that read it from Postgres.
	justLoaded bool
}

// refold builds a response from what is stored. The error says why the result
// cannot be trusted, and the response is then salvaged from its events.
func refold(live *store.Live, lease store.Lease, poisoned bool) (*response, error) {
	r := &response{
		id: live.ID, tenant: live.Tenant, lease: lease, createdAt: live.CreatedAt, loadedAt: time.Now(), trace: live.Request.Trace, prompt: live.Prompt,
		nextDelta: live.NextDelta, nextSequence: live.NextSequence, justLoaded: true,
	}
	err := live.Damage
	if poisoned {
		err = errors.New("its next events could not be made or stored")
	}
	if err == nil {
		err = r.replay(live)
	}
	if err != nil {
		r.fold = fold.Salvage(live.ID, live.CreatedAt.Unix(), &live.Request, live.Events, live.NextSequence)
	}
	r.committed = r.fold.State()
	return r, err
}

func (r *response) replay(live *store.Live) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the fold panicked: %v", cause)
		}
	}()
	r.fold = fold.New(live.ID, live.CreatedAt.Unix(), &live.Request)
	for i := range live.Deltas {
		r.fold.Apply(&live.Deltas[i])
	}
	changes := r.fold.Take()
	r.hasOutput = len(changes.Items) > 0
	if !slices.EqualFunc(changes.Events, live.Events, func(a, b events.Event) bool { return bytes.Equal(a.Data, b.Data) }) {
		return errors.New("its deltas no longer give its stored events")
	}
	// Only a log that has just begun, so that the copy is surely the stored one.
	if live.NextDelta == 1 && live.NextSequence == 1 {
		r.short = new(store.ShortLog).Add(live.Deltas, events.EncodeEvents(0, live.Events))
	}
	return nil
}

// apply folds a delta, and notes the time first if the fold may need it.
func (r *response) apply(delta *events.Delta) {
	if r.broken || r.fold.State().Status.Ended() {
		return
	}
	if delta.Kind == events.KindClose || delta.Kind == events.KindStart || delta.Kind > events.KindClock {
		if now := time.Now().Unix(); now > r.fold.Now() {
			r.apply(&events.Delta{Kind: events.KindClock, Time: now})
		}
	}
	defer func() { r.broken = r.broken || recover() != nil }()
	r.pending = append(r.pending, *delta)
	r.fold.Apply(delta)
}

// A standing is how a run relates to its response.
type standing int

const (
	// owns: the run owns the current attempt.
	owns standing = iota
	// mayClaim: the attempt waits for a run.
	mayClaim
	// over: the run lost the attempt, or the attempt has ended. This never
	// reverts, so even a projector that has lost its lease may say it.
	over
	// ahead: the run knows of commits that this memory lacks.
	ahead
)

func (r *response) standing(run *events.RunFrame) standing {
	switch state := r.fold.State(); {
	case state.Status.Ended() || run.Attempt < state.Attempt:
		return over
	case run.Attempt > state.Attempt:
		return ahead
	case !state.Running && run.From == 0:
		return mayClaim
	case !state.Running:
		return ahead
	case run.Run != state.Run:
		return over
	case run.From > state.Next:
		return ahead
	}
	return owns
}

// take folds those of a run's deltas that are new. With merge, adjacent texts
// share an event. Room is how much more output this turn may end.
func (r *response) take(run *events.RunFrame, merge bool, room *int) {
	r.pending = slices.Grow(r.pending, len(run.Deltas))
	for i := range run.Deltas {
		delta := &run.Deltas[i]
		delta.RunsOn = merge && i+1 < len(run.Deltas) && (delta.Kind == events.KindText || delta.Kind == events.KindReasoning) &&
			run.Deltas[i+1].Kind == delta.Kind && delta.Logprobs == nil
		isStart, standing := delta.Kind == events.KindStart, r.standing(run)
		if standing == mayClaim && isStart || standing == owns && !isStart && run.From+i == r.fold.State().Next {
			if delta.Kind == events.KindClose && !r.mayEnd(room) {
				return // its worker sends it again at once
			}
			r.apply(delta)
		}
	}
}

// mayEnd spreads a burst of endings over several turns. An ending repeats the
// whole output several times, and every other response's tokens wait for its commit.
func (r *response) mayEnd(room *int) bool {
	if *room <= 0 && r.putOffAt.IsZero() {
		r.putOffAt = time.Now()
	}
	if *room <= 0 && time.Since(r.putOffAt) < maxEndingDelay {
		return false
	}
	*room -= r.fold.OutputBytes()
	return true
}

// write takes the fold's changes, for a commit.
func (r *response) write() store.Write {
	changes, state := r.fold.Take(), r.fold.State()
	w := store.Write{
		ID: r.id, Lease: r.lease, FirstDelta: r.nextDelta, Deltas: r.pending,
		FirstSequence: r.nextSequence, EventCount: len(changes.Events), Events: events.EncodeEvents(r.nextSequence, changes.Events),
	}
	if len(changes.Items) > 0 {
		w.Items = make(map[int]events.Item, len(changes.Items))
		for _, changed := range changes.Items {
			w.Items[changed.Index] = changed.Item
		}
	}
	switch {
	case state.Status.Ended():
		w.End = &store.End{Response: r.fold.Response(), Rule: string(r.fold.Verdict().Rule), Earlier: r.short}
	case state.Attempt != r.committed.Attempt || state.Running != r.committed.Running:
		w.Attempt = &store.Attempt{Number: state.Attempt, Running: state.Running, Resume: r.fold.Resume(), StillWaiting: r.fold.Releases() > 0}
		w.Attempt.Dequeued = state.Status != r.committed.Status
	}
	return w
}

func (r *response) markCommitted(w *store.Write) {
	r.committed = r.fold.State()
	if w.End == nil {
		r.short = r.short.Add(w.Deltas, w.Events)
	}
	r.nextDelta += len(w.Deltas)
	r.nextSequence += w.EventCount
	r.hasOutput = r.hasOutput || len(w.Items) > 0
	const worthKeeping = 32
	if clear(r.pending); cap(r.pending) > worthKeeping {
		r.pending = nil
	}
	r.pending = r.pending[:0]
}
