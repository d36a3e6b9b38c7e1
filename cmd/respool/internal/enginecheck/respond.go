package enginecheck

import (
	"context"
	"net/http"
	"time"

	"respool/events"
	"respool/projector/fold"
)

const (
	// seed stands for the one that a worker derives from a response's id.
	seed = 7
	// retryPause is the wait after an attempt that added nothing, times the number of those in a row.
	// An engine with one slot may still be busy with the stream that was broken.
	retryPause = 200 * time.Millisecond
	// maxHandBacks is how often in a row the engine may be found down. A projector would wait for it for hours.
	maxHandBacks = 3
)

// respond makes one response as a worker and a projector would: attempt after attempt, until the fold ends it.
func (b *battery) respond(ctx context.Context, prompt events.Prompt) *reply {
	if problem := b.model.Refusal(&prompt); problem != nil {
		return &reply{status: events.Failed, refused: true, problem: problem.Message}
	}
	now := time.Now()
	f, err := fold.NewVersion(b.config.FoldVersion, events.ResponseID(now.UnixMilli(), [12]byte{}), now.Unix(), &prompt.Request)
	if err != nil {
		return &reply{status: events.Failed, problem: err.Error()}
	}
	r := &reply{}
	for !f.State().Status.Ended() {
		pause(ctx, retryPause*time.Duration(f.AttemptsWithoutProgress()+f.HandBacks()))
		switch {
		case ctx.Err() != nil:
			return &reply{status: events.Failed, problem: "The time ran out."}
		case f.HandBacks() >= maxHandBacks:
			f.Apply(&events.Delta{Kind: events.KindAbandon, Text: "The engine is down."})
		default:
			b.attempt(ctx, f, prompt, r)
		}
	}

	response := f.Response()
	r.status, r.items, r.stopSequence = response.Status, response.Output, response.StopSequence
	if response.Usage != nil {
		r.usage = *response.Usage
	}
	if response.Error != nil {
		r.problem = response.Error.Message
		r.refused = events.StatusOfCode(response.Error.Code) == http.StatusBadRequest
	}
	return r
}

// attempt runs the fold's current attempt, and notes in r what only the deltas show.
func (b *battery) attempt(ctx context.Context, f *fold.Fold, prompt events.Prompt, r *reply) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	prompt.FoldVersion, prompt.Seed, prompt.Resume = b.config.FoldVersion, seed, f.Resume()
	number := f.State().Attempt
	r.attempts = number
	if prompt.Resume != nil && prompt.Resume.Transcript != nil {
		r.beforeBreak = prompt.Resume.Transcript.Segments
	}

	f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: number, Run: uint64(number), Model: b.model.Brief()}})
	emit := func(d events.Delta) {
		if d.Kind == events.KindContinue {
			r.way = d.Text
		}
		f.Apply(&d)
		if f.State().Status.Ended() {
			cancel() // a projector would tell the worker to stop
		}
	}
	closed := b.engine.Generate(ctx, b.model, &prompt, emit, func() time.Duration { return 0 })
	f.Apply(&events.Delta{Kind: events.KindClose, Text: closed})
}

// respondOnce is respond for a prompt whose reply several checks look at.
func (b *battery) respondOnce(ctx context.Context, prompt events.Prompt) *reply {
	key := string(events.JSON(prompt))
	if b.replies[key] == nil {
		b.replies[key] = b.respond(ctx, prompt)
	}
	return b.replies[key]
}

func pause(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}
