package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"respool/internal/terminal"
	"respool/internal/wait"
)

const (
	tableBytes = `SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables`
	walBytes   = `SELECT pg_current_wal_lsn() - '0/0'`
)

// fill stores responses through the API, some at a time.
func (b *bench) fill(ctx context.Context, count, atOnce int, o order, streamed bool) error {
	group, filling := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for range count {
		group.Go(func() error {
			if streamed {
				return b.respool.streamUnchecked(filling, o)
			}
			_, err := b.respool.create(filling, o, false)
			return err
		})
	}
	return cmp.Or(group.Wait(), b.awaitSealed(ctx))
}

func disk(ctx context.Context, b *bench) error {
	const tokens = 1000
	if len(prose()) < tokens {
		return errors.New("run this from the project's root, where LICENSE is")
	}
	fmt.Printf("Bytes a token, in responses of %d English words\n", tokens)
	rows := [][]string{{"LOAD", "STREAMED", "SEALED, WITH DELTAS, ITEMS AND INDEXES", "ALL TABLES BEFORE A VACUUM", "WAL"}}
	// Under the light load every token has an event of its own.
	for _, l := range []struct {
		responses, atOnce int
		gap               time.Duration
		streamed          bool
	}{{320, 16, pace / 10, false}, {1000, 250, pace, false}, {320, 16, pace / 10, true}, {500, 250, pace, true}} {
		var sizes [3]struct{ lasting, all, wal float64 }
		for i, step := range []func() error{
			func() error { return nil },
			func() error {
				return b.fill(ctx, l.responses, l.atOnce, order{tokens: tokens, gap: l.gap, english: true}, l.streamed)
			},
			func() error {
				// What autovacuum does in its own time. The hot rows' space is then free.
				_, err := b.db.Exec(ctx, "VACUUM")
				return err
			},
		} {
			stepErr := step()
			var lastingErr, allErr, walErr error
			sizes[i].lasting, lastingErr = b.number(ctx, tableBytes+` WHERE relname NOT IN ('log_hot', 'live')`)
			sizes[i].all, allErr = b.number(ctx, tableBytes)
			sizes[i].wal, walErr = b.number(ctx, walBytes)
			if err := cmp.Or(stepErr, lastingErr, allErr, walErr); err != nil {
				return err
			}
		}
		perToken := func(bytes float64) string { return fmt.Sprintf("%.1f", bytes/float64(l.responses*tokens)) }
		rows = append(rows, []string{
			fmt.Sprintf("%d, %d at a time, %d tokens/s each", l.responses, l.atOnce, time.Second/l.gap), strconv.FormatBool(l.streamed),
			perToken(sizes[2].lasting - sizes[0].lasting), perToken(sizes[1].all - sizes[0].all), perToken(sizes[1].wal - sizes[0].wal),
		})
	}
	return terminal.Table(os.Stdout, rows)
}

func scale(ctx context.Context, b *bench) error {
	fmt.Println("Scale")
	for _, tokens := range []int{1000, 10_000, 100_000} {
		span, err := medianOf(7, func() error {
			return b.respool.stream(ctx, order{tokens: tokens}, func(time.Time) {})
		})
		err = cmp.Or(err, b.awaitSealed(ctx))
		if err != nil {
			return err
		}
		fmt.Printf("one unpaced stream of %d tokens: %.1f µs a token\n", tokens, span.Seconds()*1e6/float64(tokens))
	}
	stored := 0
	for _, count := range []int{10_000, 100_000} {
		if err := b.fill(ctx, count-stored, 128, order{tokens: 1}, false); err != nil {
			return err
		}
		stored = count
		var id string
		create, createErr := medianOf(301, func() (err error) {
			id, err = b.respool.create(ctx, order{tokens: 1}, false)
			return err
		})
		get, getErr := medianOf(301, func() error {
			_, err := fetch(ctx, http.MethodGet, b.respool.url+"/v1/responses/"+id, "")
			return err
		})
		if err := cmp.Or(createErr, getErr); err != nil {
			return err
		}
		fmt.Printf("%d stored responses: create %.2f ms, get %.2f ms\n", count, milliseconds(create), milliseconds(get))
	}
	return nil
}

func idle(ctx context.Context, b *bench) error {
	const window = 30 * time.Second
	wait.For(ctx, 5*time.Second)
	before := cpu(b.respool.pid)
	wait.For(ctx, window)
	fmt.Printf("Idle: %.2f%% of a core, with Postgres\n", 100*(cpu(b.respool.pid)-before).Seconds()/window.Seconds())
	return ctx.Err()
}

var queueBytes = regexp.MustCompile(`(?m)^respool_job_stream_bytes (\S+)`)

func (b *bench) natsBytes(ctx context.Context) (float64, error) {
	body, err := open(ctx, http.MethodGet, b.respool.url+"/metrics", "")
	if err != nil {
		return 0, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	match := queueBytes.FindSubmatch(text)
	if err != nil || match == nil {
		return 0, cmp.Or(err, errors.New("/metrics does not give the job stream's size"))
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

func soak(ctx context.Context, b *bench) error {
	const steps = 10
	fmt.Println("Soak: 200 streams of 250 tokens at 50 tokens/s")
	rows := [][]string{{"AFTER", "FAILED", "MEDIAN DELAY", "P99 DELAY", "MEMORY", "NATS", "HOT TABLE", "ALL TABLES"}}
	for step := 1; step <= steps; step++ {
		l := load{clients: 200, order: order{tokens: 250, gap: pace}, ramp: 5 * time.Second, length: b.Soak / steps}
		o, err := l.run(ctx, b.respool)
		if err != nil {
			return err
		}
		nats, natsErr := b.natsBytes(ctx)
		hot, hotErr := b.number(ctx, tableBytes+` WHERE relname = 'log_hot'`)
		tables, tablesErr := b.number(ctx, tableBytes)
		if err := cmp.Or(natsErr, hotErr, tablesErr); err != nil {
			return err
		}
		rows = append(rows, []string{
			(b.Soak / steps * time.Duration(step)).String(), fmt.Sprintf("%d of %d", o.failed, o.streams),
			fmt.Sprintf(medianDelay.format, medianDelay.of(o)), fmt.Sprintf(p99Delay.format, p99Delay.of(o)),
			fmt.Sprintf("%.0f MB", residentMB(b.respool.pid)), fmt.Sprintf("%.0f B", nats),
			fmt.Sprintf("%.0f MB", hot/1e6), fmt.Sprintf("%.0f MB", tables/1e6),
		})
	}
	return terminal.Table(os.Stdout, rows)
}
