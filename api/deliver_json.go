package api

import (
	"context"
	"net/http"

	"respool/api/internal/dialect"
	"respool/internal/budget"
)

const (
	// maxCollected is how much output an unstreamed call may keep while its responses run. No budget counts that.
	maxCollected = 256 << 10
	// rereadCost is about how many bytes it takes to read a log again and render it, for each byte of its terminal event.
	rereadCost = 8
)

// serveJSON waits for every choice to end, and sends one JSON reply.
func (d *delivery) serveJSON(ctx context.Context, w http.ResponseWriter) error {
	endingBytes, err := d.collect(ctx)
	if err != nil {
		return err
	}
	if d.view == nil {
		if err := d.reread(ctx, endingBytes); err != nil {
			return err
		}
	}
	reply := dialect.Encode(d.view.Reply())
	d.view = nil // only the reply is counted while the client takes it
	dialect.WriteJSON(w, http.StatusOK, reply)
	return nil
}

// collect reads every log to its end, and returns the size of the terminal events. It sets
// the view to nil once that has collected too much, since the responses may run for minutes more.
func (d *delivery) collect(ctx context.Context) (endingBytes int, err error) {
	stop := d.feed.start(ctx)
	defer stop()
	var unused dialect.Frames // the view of an unstreamed call adds no frames
	for !d.feed.allEnded() {
		u := d.feed.next(ctx, nil)
		if u.isLast() {
			endingBytes += len(u.events[len(u.events)-1].Data)
		}
		if d.view == nil {
			u.events = nil
		}
		if err := d.render(u, &unused); err != nil {
			return 0, err
		}
		if d.view != nil && d.view.Collected() > maxCollected {
			d.view = nil
		}
	}
	return endingBytes, nil
}

// reread waits for the memory to render logs that have ended, and reads them into a new view.
func (d *delivery) reread(ctx context.Context, endingBytes int) error {
	account := d.feed.account
	account.Reply.Release()
	if err := account.Work.Await(ctx, rereadCost*endingBytes); err != nil {
		return err
	}
	ctx = budget.WithClaim(ctx, nil) // the claim covers the pages already
	d.view = d.newView()
	var unused dialect.Frames
	for choice, reader := range d.feed.readers {
		reader.Rewind()
		for u := (update{choice: choice}); !u.isLast(); {
			u.events, u.err = reader.Next(ctx, nil)
			if err := d.render(u, &unused); err != nil {
				return err
			}
		}
	}
	return nil
}
