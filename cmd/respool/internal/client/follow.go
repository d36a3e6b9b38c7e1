package client

import (
	"context"
	"encoding/json"
	"fmt"

	"respool/events"
	"respool/internal/sse"
)

// A cursor is a place in a response's log.
type cursor struct {
	id string
	// after is the last event that has been shown, or -1.
	after int
}

// follow shows each event after the cursor exactly once, moves the cursor along,
// and returns the response as it ended.
func (c *connection) follow(ctx context.Context, at *cursor, show func(*events.Payload) error) (ended *events.Response, err error) {
	err = c.retry(ctx, func() (err error) {
		ended, err = c.read(ctx, at, show)
		return err
	})
	return ended, err
}

// read follows for the length of one connection.
func (c *connection) read(ctx context.Context, at *cursor, show func(*events.Payload) error) (*events.Response, error) {
	body, err := c.open(ctx, call{path: fmt.Sprintf("/responses/%s?stream=true&starting_after=%d", at.id, at.after), accept: streamType})
	if err != nil {
		return nil, err
	}
	defer body.Close()
	frames := sse.NewReader(body)
	for {
		frame, err := frames.Next()
		if err != nil {
			return nil, lost(err)
		}
		if string(frame.Data) == sse.Done {
			return c.ending(ctx, at.id)
		}
		event := events.Payload{Sequence: -1}
		if err := json.Unmarshal(frame.Data, &event); err != nil {
			return nil, c.notRespool(err.Error())
		}
		switch {
		case event.Sequence <= at.after:
			continue
		case event.Sequence != at.after+1:
			return nil, c.notRespool(fmt.Sprintf("event %d follows event %d", event.Sequence, at.after))
		}
		if err := show(&event); err != nil {
			return nil, err
		}
		at.after++
		c.delays.Reset()
		if event.Type.Terminal() && event.Response != nil {
			return event.Response, nil
		}
	}
}

// ending fetches a response whose stream closed with no terminal event, as it
// does for a cursor that is at that event already.
func (c *connection) ending(ctx context.Context, id string) (*events.Response, error) {
	var response events.Response
	if err := c.decode(ctx, call{path: "/responses/" + id}, &response); err != nil {
		return nil, err
	}
	if !response.Status.Ended() {
		return nil, retryableError{error: fmt.Errorf("the stream closed while the response was %s", response.Status)}
	}
	return &response, nil
}
