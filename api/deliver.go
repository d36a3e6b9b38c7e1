package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"respool/api/internal/wire"
	"respool/events"
	"respool/replay"
)

// refusalWait is how long a Chat or Messages stream holds its headers, so that
// an engine's refusal can be the HTTP error that those dialects' clients expect.
const refusalWait = 500 * time.Millisecond

// A delivery sends one call's logs to its client, through a view.
type delivery struct {
	api      *API
	dialect  *wire.Dialect
	view     wire.View
	readers  []*replay.Reader
	streamed bool
	// resumable streams are broken off when the API drains.
	resumable bool
	// greet sends the headers before the first event.
	greet bool
	// spent is set when the client has had the terminal event already.
	spent bool
	// ended holds the readers that have given their terminal event.
	ended map[*replay.Reader]bool
}

// A batch is some of one choice's events. It is empty after an idle spell.
type batch struct {
	choice int
	events []events.Event
	err    error
}

// A source gives batches, and io.EOF after the last.
type source func(idle <-chan time.Time) batch

func (d *delivery) run(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithCancel(r.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer cancel()
	if d.resumable {
		defer context.AfterFunc(d.api.draining, cancel)()
	}
	d.ended = map[*replay.Reader]bool{}
	next, stream := d.merge(ctx, &readers), wire.NewStream(w)
	if !d.streamed {
		if err := d.collect(next, &stream.Frames); err != nil {
			return err
		}
		wire.WriteJSON(w, http.StatusOK, d.view.Reply())
		return nil
	}

	err := d.stream(next, stream)
	problem, isEnding := errors.AsType[*events.Problem](err)
	switch {
	case err == nil && (len(d.ended) > 0 || d.spent):
		d.view.Finish(&stream.Frames)
	case !stream.Started() && (!isEnding || problem.Status < http.StatusInternalServerError):
		return err
	case isEnding:
		stream.Add(d.dialect.ErrorEvent, events.JSON(d.dialect.Wrap(problem)))
	default:
		// SDKs take a clean close for the end of the answer, so the connection must break.
		panic(http.ErrAbortHandler)
	}
	stream.End()
	return nil
}

func (d *delivery) render(b batch, out *wire.Frames) error {
	for _, event := range b.events {
		if event.Type.Terminal() {
			d.ended[d.readers[b.choice]] = true
		}
		if err := d.view.Add(out, b.choice, event); err != nil {
			return err
		}
	}
	return b.err
}

func (d *delivery) collect(next source, out *wire.Frames) error {
	for {
		if err := d.render(next(nil), out); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// stream writes once for each batch, and leaves the last one unflushed.
func (d *delivery) stream(next source, stream *wire.Stream) error {
	if d.greet {
		if err := stream.Flush(); err != nil {
			return err
		}
	}
	holding := d.dialect != d.api.responses
	idle := time.NewTimer(refusalWait)
	defer idle.Stop()
	for {
		if !holding {
			idle.Reset(d.api.Heartbeat)
		}
		b := next(idle.C)
		if err := d.render(b, stream.Next()); errors.Is(err, io.EOF) || err == nil && len(d.ended) == len(d.readers) {
			return nil
		} else if err != nil {
			return err
		}
		if len(b.events) == 0 && !holding {
			d.view.Heartbeat(&stream.Frames)
		}
		// The first two events of a log say only that it was created and has begun.
		if holding = holding && len(b.events) > 0 && b.events[len(b.events)-1].Sequence < 2; holding {
			continue
		}
		if err := stream.Flush(); err != nil {
			return err
		}
	}
}

// merge gives the readers' batches as they come. It starts with the first batch
// of each in order, so that the first choice names the reply.
func (d *delivery) merge(ctx context.Context, readers *sync.WaitGroup) source {
	read := func(choice int, idle <-chan time.Time) batch {
		list, err := d.readers[choice].Next(ctx, idle)
		return batch{choice, list, err}
	}
	if len(d.readers) == 1 {
		return func(idle <-chan time.Time) batch { return read(0, idle) }
	}
	batches := make(chan batch, len(d.readers))
	for choice := range d.readers {
		batches <- read(choice, nil)
	}
	for choice := range d.readers {
		readers.Go(func() {
			for b := (batch{}); b.err == nil; {
				if b = read(choice, nil); errors.Is(b.err, io.EOF) {
					return
				}
				select {
				case batches <- b:
				case <-ctx.Done():
				}
			}
		})
	}
	return func(idle <-chan time.Time) batch {
		if len(d.ended) == len(d.readers) {
			return batch{err: io.EOF}
		}
		select {
		case b := <-batches:
			return b
		case <-idle:
			return batch{}
		case <-ctx.Done():
			return batch{err: ctx.Err()}
		}
	}
}
