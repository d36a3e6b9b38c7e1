package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"respool/internal/terminal"
	"respool/internal/wait"
)

const (
	smallBacklog = 1000
	largeBacklog = 100_000
	// backlogSteps is how many responses a round creates, and then how many it dispatches.
	backlogSteps = 500
)

// A gatedEngine keeps each call waiting until it is released, and then answers with one token.
type gatedEngine struct{ arrived, release chan struct{} }

func (e *gatedEngine) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // the server notices a client that has gone only after the body
	select {
	case e.arrived <- struct{}{}:
	case <-r.Context().Done():
		return
	}
	select {
	case <-e.release:
	case <-r.Context().Done():
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	token, end := chatStream(w)
	token([]byte("done"))
	end(1)
}

func (e *gatedEngine) awaitCall(ctx context.Context) error {
	select {
	case <-e.arrived:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(overtime):
		return errors.New("no response was dispatched to the free slot")
	}
}

// A backlogRun is a respool whose only slot is taken, with responses waiting behind it.
type backlogRun struct {
	bench
	waiting int
	engine  gatedEngine
	// Each has a figure for each round. Times are in milliseconds, and idleCPU is in percent of a core.
	createTime, createCPU, dispatchTime, dispatchCPU, idleCPU []float64
}

// backlog keeps one respool for each size, and measures them by turns, so that the machine's drift falls on them alike.
func backlog(ctx context.Context, b *bench) error {
	fmt.Println("Costs with responses waiting for one model and tenant")
	small := &backlogRun{bench: bench{options: b.options}, waiting: smallBacklog}
	large := &backlogRun{bench: bench{options: b.options}, waiting: largeBacklog}
	runs := []*backlogRun{small, large}
	for _, run := range runs {
		defer run.stop()
		if err := run.startAndFill(ctx); err != nil {
			return err
		}
	}
	for range b.Rounds {
		for _, run := range runs {
			if err := run.measureRound(ctx); err != nil {
				return err
			}
		}
	}
	row := func(name, unit string, small, large []float64) []string {
		a, b := quantile(small, 0.5), quantile(large, 0.5)
		return []string{name, fmt.Sprintf("%.2f%s", a, unit), fmt.Sprintf("%.2f%s", b, unit), fmt.Sprintf("%.2f×", b/a)}
	}
	return terminal.Table(os.Stdout, [][]string{
		{"FIGURE", fmt.Sprint(smallBacklog, " WAITING"), fmt.Sprint(largeBacklog, " WAITING"), "RATIO"},
		row("time of a create", " ms", small.createTime, large.createTime),
		row("CPU of a create", " ms", small.createCPU, large.createCPU),
		row("time of a dispatch", " ms", small.dispatchTime, large.dispatchTime),
		row("CPU of a dispatch", " ms", small.dispatchCPU, large.dispatchCPU),
		row("idle CPU", "%", small.idleCPU, large.idleCPU),
	})
}

func (r *backlogRun) startAndFill(ctx context.Context) error {
	r.engine = gatedEngine{arrived: make(chan struct{}), release: make(chan struct{})}
	err := r.startFleet(ctx, []http.Handler{&r.engine}, 1, "--max-queue", fmt.Sprint(2*largeBacklog), "--engine-timeout", "1h")
	if err != nil {
		return err
	}
	clients, filling := errgroup.WithContext(ctx)
	clients.SetLimit(128)
	for range r.waiting + 1 { // one takes the slot
		clients.Go(func() error { return r.createOne(filling) })
	}
	if err := clients.Wait(); err != nil {
		return err
	}
	return r.engine.awaitCall(ctx)
}

func (r *backlogRun) createOne(ctx context.Context) error {
	_, err := r.respool.create(ctx, order{tokens: 1}, true)
	return err
}

// dispatchOne ends the running response, and waits until the engine has the next.
func (r *backlogRun) dispatchOne(ctx context.Context) error {
	select {
	case r.engine.release <- struct{}{}:
		return r.engine.awaitCall(ctx)
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(overtime):
		return errors.New("respool has hung up on the running response")
	}
}

func (r *backlogRun) measureRound(ctx context.Context) error {
	before := cpu(r.respool.pid)
	wait.For(ctx, r.Duration)
	r.idleCPU = append(r.idleCPU, 100*(cpu(r.respool.pid)-before).Seconds()/r.Duration.Seconds())

	createTime, createCPU, err := r.meanCost(ctx, r.createOne)
	if err != nil {
		return err
	}
	r.createTime, r.createCPU = append(r.createTime, createTime), append(r.createCPU, createCPU)
	dispatchTime, dispatchCPU, err := r.meanCost(ctx, r.dispatchOne)
	if err != nil {
		return err
	}
	r.dispatchTime, r.dispatchCPU = append(r.dispatchTime, dispatchTime), append(r.dispatchCPU, dispatchCPU)

	// The running response's start may not be committed yet, so it may still count as waiting.
	waiting, err := r.number(ctx, `SELECT count(*) FROM live WHERE NOT running`)
	if err == nil && int(waiting) != r.waiting && int(waiting) != r.waiting+1 {
		return fmt.Errorf("%.0f responses are waiting, not %d", waiting, r.waiting)
	}
	return err
}

// meanCost takes one step after another. It returns means, because a median would hide a periodic scan of the backlog.
func (r *backlogRun) meanCost(ctx context.Context, step func(context.Context) error) (timeMS, cpuMS float64, err error) {
	before, began := cpu(r.respool.pid), time.Now()
	for range backlogSteps {
		if err := step(ctx); err != nil {
			return 0, 0, err
		}
	}
	elapsed := time.Since(began)
	used := cpu(r.respool.pid) - before
	return milliseconds(elapsed) / backlogSteps, milliseconds(used) / backlogSteps, cmp.Or(r.awaitSealed(ctx), ctx.Err())
}
