package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

var errSilent = errors.New("the server has been silent")

// An idleTimer ends a call whose server has gone silent. It counts bytes and not
// events, since the heartbeats of a replay are comments.
type idleTimer struct {
	limit  time.Duration
	timer  *time.Timer
	cancel context.CancelCauseFunc
	cause  func() error
}

func startIdleTimer(ctx context.Context, limit time.Duration) (context.Context, *idleTimer) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &idleTimer{
		limit: limit, cancel: cancel, cause: func() error { return context.Cause(ctx) },
		timer: time.AfterFunc(limit, func() { cancel(fmt.Errorf("%w for %s", errSilent, limit)) }),
	}
}

// explain replaces an error that the timer caused with one that names the silence.
func (t *idleTimer) explain(err error) error {
	if err != nil && errors.Is(t.cause(), errSilent) {
		return t.cause()
	}
	return err
}

func (t *idleTimer) release() {
	t.timer.Stop()
	t.cancel(nil)
}

// An upload counts the sending of a long request as a sign of life.
type upload struct {
	body io.Reader
	idle *idleTimer
}

func (u upload) Read(p []byte) (int, error) {
	u.idle.timer.Reset(u.idle.limit)
	return u.body.Read(p)
}

// A download runs the clock only while it waits for the server, so that a pager
// on standard output is not taken for a dead connection.
type download struct {
	body io.ReadCloser
	idle *idleTimer
}

func (d download) Read(p []byte) (int, error) {
	d.idle.timer.Reset(d.idle.limit)
	defer d.idle.timer.Stop()
	n, err := d.body.Read(p)
	return n, d.idle.explain(err)
}

func (d download) Close() error {
	d.idle.release()
	return d.body.Close()
}
