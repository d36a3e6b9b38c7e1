package api

import (
	"context"
	"errors"
	"net/http"
	"time"

	"respool/api/internal/dialect"
	"respool/events"
)

const (
	// refusalWait is the longest that a dialect with PostponeHeaders waits for the engine to answer or refuse.
	refusalWait = 500 * time.Millisecond
	// openingEvents is how many events start every log: response.created and
	// response.in_progress. They do not show that the engine took the request.
	openingEvents = 2
	// flushAbove keeps a stream from copying a whole page of events before it sends any.
	flushAbove = 128 << 10
)

// A delivery renders one call's logs through a view, and sends the result to the client.
type delivery struct {
	dialect *dialect.Dialect
	view    dialect.View
	feed    *feed
	// newView returns an empty view. Only an unstreamed reply needs it.
	newView func() dialect.View
}

// serveSSE sends events as they come, and a heartbeat when none has come for that long.
// It returns an error only if it has sent nothing.
func (d *delivery) serveSSE(ctx context.Context, stream *dialect.Stream, heartbeat time.Duration) error {
	stop := d.feed.start(ctx)
	defer stop()
	if err := d.sendEvents(ctx, stream, heartbeat); err != nil {
		return d.endWithError(stream, err)
	}
	d.view.Finish(&stream.Frames)
	stream.End()
	return nil
}

// sendEvents writes once for each update, until every choice has ended. It leaves
// the last update in the buffer, to be written together with the end of the stream.
func (d *delivery) sendEvents(ctx context.Context, stream *dialect.Stream, heartbeat time.Duration) error {
	if d.dialect.PostponeHeaders {
		if err := d.bufferOpening(ctx, stream); err != nil || d.feed.allEnded() {
			return err
		}
		if err := stream.Flush(); err != nil {
			return err
		}
	}
	idle := time.NewTimer(heartbeat)
	defer idle.Stop()
	for {
		u := d.feed.next(ctx, idle.C)
		if len(u.events) == 0 && u.err == nil {
			d.view.Heartbeat(stream.Buffer())
		}
		if err := d.renderInParts(u, stream); err != nil || d.feed.allEnded() {
			return err
		}
		if err := stream.Flush(); err != nil {
			return err
		}
		idle.Reset(heartbeat)
	}
}

// bufferOpening renders events without sending them, until some log goes past
// its opening events or refusalWait has passed.
func (d *delivery) bufferOpening(ctx context.Context, stream *dialect.Stream) error {
	timeout := time.NewTimer(refusalWait)
	defer timeout.Stop()
	for !d.feed.allEnded() {
		u := d.feed.next(ctx, timeout.C)
		if err := d.render(u, stream.Buffer()); err != nil {
			return err
		}
		timedOut := len(u.events) == 0
		if timedOut || u.events[len(u.events)-1].Sequence >= openingEvents {
			break
		}
	}
	return nil
}

func (d *delivery) render(u update, out *dialect.Frames) error {
	for _, event := range u.events {
		if err := d.view.Add(out, u.choice, event); err != nil {
			return err
		}
	}
	return u.err
}

// renderInParts is render for a stream, which it flushes whenever flushAbove bytes are waiting.
func (d *delivery) renderInParts(u update, stream *dialect.Stream) error {
	for _, event := range u.events {
		if len(stream.Frames) > flushAbove {
			if err := stream.Flush(); err != nil {
				return err
			}
		}
		if err := d.view.Add(stream.Buffer(), u.choice, event); err != nil {
			return err
		}
	}
	return u.err
}

// endWithError ends a stream that cannot finish normally. It returns err if that is to be sent as an HTTP error.
func (d *delivery) endWithError(stream *dialect.Stream, err error) error {
	// A problem is a response that failed or was cancelled. Any other error is from reading its log, or from the connection.
	problem, isProblem := errors.AsType[*events.Problem](err)
	if !isProblem {
		if stream.Started() {
			breakConnection()
		}
		return err
	}
	if !stream.Started() && problem.Status < http.StatusInternalServerError {
		return err
	}
	stream.Add(d.dialect.ErrorEvent, events.JSON(d.dialect.Wrap(problem)))
	stream.End()
	return nil
}

// breakConnection aborts the reply, and does not return. SDKs take a stream
// that closes cleanly for a whole answer, so one that cannot go on must break.
func breakConnection() { panic(http.ErrAbortHandler) }
