package projector

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/tracing"
	"respool/projector/fold"
	"respool/store"
)

const (
	// inlinePrompt is the longest prompt that rides on an acknowledgement.
	inlinePrompt = 64 << 10
	// mergeFrom is how many running responses it takes for a commit's text deltas
	// to be merged. With fewer, an event for each is affordable.
	mergeFrom = 24
	// endingRoom is how much output one turn ends, unless an ending has waited for maxEndingDelay.
	endingRoom     = 128 << 10
	maxEndingDelay = time.Second
	// maxStrikes allows for one refusal that comes of stale memory, not of the response.
	maxStrikes = 2
	// retryDelay doubles with each attempt in a row that adds nothing.
	retryDelay   = 125 * time.Millisecond
	maxDoublings = 4
)

// An order is a delta of the projector's own for a response.
type order struct {
	id    string
	delta events.Delta
}

// A turn holds the responses that one commit touches. Nil stands for one that
// has ended, and a missing entry for one about which nothing may be said.
type turn map[string]*response

func (p *Projector) turn(ctx context.Context, batch []message, orders []order) {
	if !p.settle(ctx) {
		return
	}
	var (
		frames []*bus.Frame
		ids    []string
	)
	for _, m := range batch {
		if m.frame != nil {
			frames = append(frames, m.frame)
			for i := range m.frame.Runs {
				ids = append(ids, m.frame.Runs[i].ResponseID)
			}
			continue
		}
		p.noteReaders(m.notice.Attached)
		for _, id := range m.notice.Cancelled {
			orders = append(orders, order{id, events.Delta{Kind: events.KindCancel, Text: m.notice.Reason}})
		}
	}
	for _, o := range orders {
		ids = append(ids, o.id)
	}
	t, err := p.gather(ctx, ids)
	p.warn(ctx, "could not load responses", err)

	for _, o := range orders {
		if r := t[o.id]; r != nil {
			r.apply(&o.delta)
		}
	}
	room := endingRoom
	for _, frame := range frames {
		for i := range frame.Runs {
			p.take(t, &frame.Runs[i], &room)
		}
		p.grant(t, frame)
	}
	p.commit(ctx, t)
	for _, frame := range frames {
		p.answer(t, frame)
	}
}

// gather finds the responses in memory, and folds the rest from Postgres.
func (p *Projector) gather(ctx context.Context, ids []string) (turn, error) {
	t := make(turn, len(ids))
	var missing []string
	for _, id := range ids {
		if r := p.running[id]; r != nil {
			t[id], r.justLoaded = r, false
		} else if events.IsResponseID(id) {
			missing = append(missing, id)
		} else {
			t[id] = nil
		}
	}
	if len(missing) == 0 {
		return t, nil
	}
	loaded, err := bounded(ctx, func(ctx context.Context) ([]*store.Live, error) {
		return p.Store.LoadLive(ctx, missing, inlinePrompt)
	})
	if err != nil {
		return t, err
	}
	for _, id := range missing {
		t[id] = nil
	}
	for _, live := range loaded {
		held := p.partitions[live.Partition]
		if held == nil {
			delete(t, live.ID)
			continue
		}
		r, err := refold(live, held.lease, p.strikes[live.ID] >= maxStrikes)
		if live.Cancel != "" {
			r.apply(&events.Delta{Kind: events.KindCancel, Text: live.Cancel})
		}
		if err != nil {
			p.Log.Error("failing a response", "response", live.ID, "error", err)
			r.apply(&events.Delta{Kind: events.KindAbandon, Text: fold.SalvageReason})
		}
		t[live.ID] = r
	}
	return t, nil
}

func (p *Projector) take(t turn, run *events.RunFrame, room *int) {
	r := t[run.ResponseID]
	if r == nil {
		return
	}
	r.take(run, len(p.running) >= mergeFrom, room)
	switch r.standing(run) {
	case owns:
		p.noteRun(r.id)
	case ahead:
		// A run that is ahead of Postgres itself, as after a restore, is stopped.
		if !r.justLoaded {
			p.forget(t, r.id)
		}
	}
}

func (p *Projector) forget(t turn, id string) {
	delete(t, id)
	delete(p.running, id)
}

// commit stores the turn's changes, and forgets each response whose changes
// were not certainly stored.
func (p *Projector) commit(ctx context.Context, t turn) {
	var writes []store.Write
	for id, r := range t {
		switch {
		case r == nil:
		case r.broken:
			p.strikes[id] = maxStrikes
			p.forget(t, id)
		case len(r.pending) > 0:
			w := r.write()
			if w.End != nil && w.End.Response.Background {
				w.End.Webhook = p.Webhooks.For(r.tenant)
			}
			writes = append(writes, w)
		case r.committed.Running:
			p.running[id] = r
		}
	}
	p.store(ctx, t, writes)
}

func (p *Projector) store(ctx context.Context, t turn, writes []store.Write) {
	if len(writes) == 0 {
		return
	}
	began := time.Now()
	err := boundedDo(ctx, func(ctx context.Context) error { return p.Store.Commit(ctx, writes) })
	switch overtaken, _ := errors.AsType[*store.Overtaken](err); {
	case overtaken != nil:
		// Folded again from Postgres, these meet their cancel.
		for _, id := range overtaken.IDs {
			p.forget(t, id)
		}
		p.store(ctx, t, slices.DeleteFunc(slices.Clone(writes), func(w store.Write) bool { return t[w.ID] == nil }))
		return
	case err == nil:
		p.metrics.commits.Observe(time.Since(began).Seconds())
		for i := range writes {
			p.publish(t[writes[i].ID], &writes[i])
		}
		return
	case store.IsBadData(err) && len(writes) > 1:
		// Halving finds the response at fault, and lets the others through.
		p.store(ctx, t, writes[:len(writes)/2])
		p.store(ctx, t, writes[len(writes)/2:])
		return
	case store.IsBadData(err):
		p.strikes[writes[0].ID]++
	case errors.Is(err, store.ErrFenced):
		p.renewedAt = time.Time{}
		p.warn(ctx, "could not renew the leases", p.renew(ctx))
	default:
		p.inDoubt = true
	}
	p.warn(ctx, "could not commit", err)
	for i := range writes {
		p.forget(t, writes[i].ID)
	}
}

// publish acts on a write that has been committed.
func (p *Projector) publish(r *response, w *store.Write) {
	p.metrics.observe(r, w)
	r.markCommitted(w)
	delete(p.strikes, r.id)
	if w.EventCount > 0 {
		p.Bus.AnnounceEvents(r.id, w.Events, r.nextSequence)
	}
	if r.committed.Running {
		p.running[r.id] = r
		return
	}
	delete(p.running, r.id)
	if w.End != nil {
		if p.unsealed.Store(true); w.End.Webhook != nil {
			p.sender.Wake()
		}
		p.Log.Info("response ended", "response", r.id, "status", r.committed.Status, "rule", w.End.Rule, "attempts", r.committed.Attempt)
		tracing.Record(r.trace, "project", r.loadedAt, r.id, attribute.String("respool.status", string(r.committed.Status)), attribute.String("respool.rule", w.End.Rule))
	} else if w.Attempt != nil {
		p.Log.Info("trying a response again", "response", r.id, "attempt", w.Attempt.Number, "rule", r.fold.Verdict().Rule)
		resource := r.fold.Response()
		job := events.Job{ResponseID: r.id, Attempt: w.Attempt.Number, Partition: r.lease.Partition, Model: resource.Model, Background: resource.Background}
		time.AfterFunc(retryDelay<<min(r.fold.Fruitless()+r.fold.Releases(), maxDoublings), func() { p.Bus.Dispatch(job) })
	}
}

// answer replies to a frame. If any of its runs is in doubt there is no reply,
// and the worker sends the frame again at its next heartbeat.
func (p *Projector) answer(t turn, frame *bus.Frame) {
	acks := make([]events.Ack, len(frame.Runs))
	for i := range frame.Runs {
		run := &frame.Runs[i]
		r, known := t[run.ResponseID]
		if !known {
			return
		}
		acks[i] = events.Ack{Run: run.Run, Stop: r == nil || r.standing(run) != owns}
		if !acks[i].Stop {
			acks[i].Next = r.committed.Next
		}
	}
	p.Bus.Answer(frame, acks)
}

// grant sends their prompts to the runs that have just won an attempt, so that
// their engines work while that is committed. If it is not, they claim it again.
// A run that gets no prompt this way asks for it once its start is acknowledged.
func (p *Projector) grant(t turn, frame *bus.Frame) {
	var grants []events.Ack
	room := p.Bus.Room()
	for i := range frame.Runs {
		run := &frame.Runs[i]
		r := t[run.ResponseID]
		if r == nil || r.prompt == nil || r.standing(run) != owns {
			continue
		}
		if run.From == 0 && r.fold.Resume() == nil && len(r.prompt) <= room {
			grants, room = append(grants, events.Ack{Run: run.Run, Prompt: r.prompt}), room-len(r.prompt)
		}
		r.prompt = nil
	}
	if grants != nil {
		p.Bus.Answer(frame, grants)
	}
}
