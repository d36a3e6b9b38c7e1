package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"respool/internal/wait"
)

// medianOf times a step several times.
func medianOf(times int, step func() error) (time.Duration, error) {
	var spans []time.Duration
	for range times {
		began := time.Now()
		if err := step(); err != nil {
			return 0, err
		}
		spans = append(spans, time.Since(began))
	}
	return quantile(spans, 0.5), nil
}

func (b *bench) follow(ctx context.Context, id string, after int) (io.ReadCloser, error) {
	return open(ctx, http.MethodGet, fmt.Sprintf("%s/v1/responses/%s?stream=true&starting_after=%d", b.respool.url, id, after), "")
}

func replay(ctx context.Context, b *bench) error {
	fmt.Println("Finished logs")
	for _, tokens := range []int{10_000, 100_000} {
		id, err := b.respool.create(ctx, order{tokens: tokens}, false)
		err = cmp.Or(err, b.awaitSealed(ctx))
		if err != nil {
			return err
		}
		whole, replayErr := medianOf(7, func() error {
			body, err := b.follow(ctx, id, -1)
			if err != nil {
				return err
			}
			defer body.Close()
			return verify(body, false, tokens, func(time.Time) {})
		})
		proxied, proxyErr := medianOf(7, func() error { return b.proxy.stream(ctx, order{tokens: tokens}, func(time.Time) {}) })
		resume, resumeErr := medianOf(51, func() error {
			body, err := b.follow(ctx, id, tokens-100)
			if err != nil {
				return err
			}
			defer body.Close()
			_, err = bufio.NewReader(body).ReadString('}')
			return err
		})
		if err := cmp.Or(replayErr, proxyErr, resumeErr); err != nil {
			return err
		}
		fmt.Printf("%d tokens: replayed at %.0f tokens/s, through the proxy %.0f; first event of a resume 100 from the end in %.2f ms\n",
			tokens, float64(tokens)/whole.Seconds(), float64(tokens)/proxied.Seconds(), milliseconds(resume))
	}
	return nil
}

// attach opens readers of live responses, which read on until ctx ends.
func (b *bench) attach(ctx context.Context, ids []string, each int) error {
	for _, id := range ids {
		for range each {
			body, err := b.follow(ctx, id, -1)
			if err != nil {
				return err
			}
			go func() {
				defer body.Close()
				_, _ = io.Copy(io.Discard, body) // it ends with ctx
			}()
		}
	}
	return nil
}

func readers(ctx context.Context, b *bench) error {
	fmt.Println("Readers")
	// Postgres publishes a session's counts once a second, hence the pauses.
	// A reader's queries look in these tables, and a commit of tokens does not.
	const window, lookups = 20 * time.Second, `SELECT sum(idx_scan) FROM pg_stat_user_tables WHERE relname IN ('responses', 'log_sealed')`
	for _, count := range []int{1, 500} {
		reading, leave := context.WithCancel(ctx)
		id, err := b.respool.create(ctx, order{tokens: 1e5, gap: pace}, true)
		err = cmp.Or(err, b.attach(reading, []string{id}, count))
		wait.For(ctx, 12*time.Second)
		before, beforeErr := b.number(ctx, lookups)
		wait.For(ctx, window)
		after, afterErr := b.number(ctx, lookups)
		leave()
		_, cancelErr := fetch(ctx, http.MethodPost, b.respool.url+"/v1/responses/"+id+"/cancel", "")
		if err := cmp.Or(err, beforeErr, afterErr, cancelErr); err != nil {
			return err
		}
		fmt.Printf("%d of one live response at 50 tokens/s: %.1f lookups of responses or logs a second, housekeeping included\n",
			count, (after-before)/window.Seconds())
	}

	return cmp.Or(waitingReaders(ctx, b.options, 100), waitingReaders(ctx, b.options, 1000))
}

func waitingReaders(ctx context.Context, o *options, responses int) error {
	b := &bench{options: o}
	defer b.stop()
	if err := b.start(ctx); err != nil {
		return err
	}
	const count = 5000
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	idle := residentMB(b.respool.pid)
	ids := make([]string, responses)
	for i := range ids {
		var err error
		ids[i], err = b.respool.create(ctx, order{tokens: 2, gap: time.Minute}, true)
		if err != nil {
			return err
		}
	}
	if err := b.attach(ctx, ids, count/len(ids)); err != nil {
		return err
	}
	var busy, grown []float64
	for range 160 {
		n, err := b.number(ctx, `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'respool' AND state <> 'idle'`)
		if err != nil {
			return err
		}
		busy = append(busy, n)
		grown = append(grown, residentMB(b.respool.pid)-idle)
		wait.For(ctx, 237*time.Millisecond)
	}
	fmt.Printf("%d waiting on %d running responses: %.0f MB above idle (median; at most %.0f); %.0f database connections busy (median)\n",
		count, len(ids), quantile(grown, 0.5), quantile(grown, 1), quantile(busy, 0.5))
	return nil
}
