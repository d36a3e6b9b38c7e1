package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

var errSilent = errors.New("the server has been silent")

// A watchdog ends a call whose server has gone silent. It watches bytes and not
// events, since the heartbeats of a replay are comments.
type watchdog struct {
	limit  time.Duration
	timer  *time.Timer
	cancel context.CancelCauseFunc
	cause  func() error
}

func watch(ctx context.Context, limit time.Duration) (context.Context, *watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &watchdog{
		limit: limit, cancel: cancel, cause: func() error { return context.Cause(ctx) },
		timer: time.AfterFunc(limit, func() { cancel(fmt.Errorf("%w for %s", errSilent, limit)) }),
	}
}

// explain gives the silence in place of an error that it caused.
func (w *watchdog) explain(err error) error {
	if err != nil && errors.Is(w.cause(), errSilent) {
		return w.cause()
	}
	return err
}

func (w *watchdog) release() {
	w.timer.Stop()
	w.cancel(nil)
}

// An upload counts the sending of a long request as a sign of life.
type upload struct {
	body io.Reader
	dog  *watchdog
}

func (u upload) Read(p []byte) (int, error) {
	u.dog.timer.Reset(u.dog.limit)
	return u.body.Read(p)
}

// A download runs the clock only while it waits for the server, so that a pager
// on standard output is not taken for a dead connection.
type download struct {
	body io.ReadCloser
	dog  *watchdog
}

func (d download) Read(p []byte) (int, error) {
	d.dog.timer.Reset(d.dog.limit)
	defer d.dog.timer.Stop()
	n, err := d.body.Read(p)
	return n, d.dog.explain(err)
}

func (d download) Close() error {
	d.dog.release()
	return d.body.Close()
}
