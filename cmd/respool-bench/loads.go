package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"respool/internal/terminal"
	"respool/internal/wait"
)

// A load is some clients, each of which streams the same order again and again.
type load struct {
	clients int
	order   order
	// memory, unless it is empty, makes each client an agent whose prompts grow.
	memory memory
	// ramp spreads the clients' starts.
	ramp time.Duration
	// length is how long they go on starting streams. Each makes at least one.
	length time.Duration
}

// A streamer makes one client's next request, and calls saw with the send time of each token.
type streamer func(ctx context.Context, saw func(sent time.Time)) error

func (l load) newClient(t *target) streamer {
	if l.memory != "" {
		return sessions(t, l.memory, l.order)
	}
	return func(ctx context.Context, saw func(sent time.Time)) error { return t.stream(ctx, l.order, saw) }
}

// An outcome is what one round of a load measured.
type outcome struct {
	tokens, streams, failed int
	failure                 error
	elapsed, cpu, idle      time.Duration
	delays, firsts          []time.Duration
}

// overtime bounds a round on a server that cannot keep up. What is unfinished then has failed.
const overtime = time.Minute

func (l load) run(ctx context.Context, t *target) (*outcome, error) {
	round, cancel := context.WithTimeout(ctx, l.length+time.Duration(l.order.tokens)*l.order.gap+overtime)
	defer cancel()
	each := make([]outcome, l.clients)
	var clients sync.WaitGroup
	before, idleBefore, began := cpu(t.pid), idleTime(), time.Now()
	for i := range each {
		clients.Go(func() {
			wait.For(round, l.ramp*time.Duration(i)/time.Duration(l.clients))
			next := l.newClient(t)
			for {
				each[i].stream(round, next, l.order)
				if time.Since(began) >= l.length || round.Err() != nil {
					return
				}
			}
		})
	}
	clients.Wait()
	total := &outcome{elapsed: time.Since(began), idle: idleTime() - idleBefore}
	if t.settle != nil {
		if err := t.settle(ctx); err != nil {
			return nil, err
		}
	}
	total.cpu = cpu(t.pid) - before
	for _, o := range each {
		total.tokens += o.tokens
		total.streams += o.streams
		total.failed += o.failed
		total.delays = append(total.delays, o.delays...)
		total.firsts = append(total.firsts, o.firsts...)
		total.failure = cmp.Or(total.failure, o.failure)
	}
	return total, ctx.Err()
}

func (o *outcome) stream(ctx context.Context, next streamer, order order) {
	asked, first := time.Now(), true
	err := next(ctx, func(sent time.Time) {
		o.tokens++
		if first {
			first = false
			o.firsts = append(o.firsts, time.Since(asked))
		}
		if order.gap > 0 {
			o.delays = append(o.delays, time.Since(sent))
		}
	})
	o.streams++
	if err != nil {
		o.failed++
		o.failure = err
	}
}

func quantile[T cmp.Ordered](values []T, q float64) (value T) {
	slices.Sort(values)
	if len(values) > 0 {
		value = values[int(q*float64(len(values)-1))]
	}
	return value
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// A figure is one column of a comparison.
type figure struct {
	heading, format string
	of              func(*outcome) float64
}

var (
	medianDelay = figure{"MEDIAN DELAY", "%.2f ms", func(o *outcome) float64 { return milliseconds(quantile(o.delays, 0.5)) }}
	p99Delay    = figure{"P99 DELAY", "%.1f ms", func(o *outcome) float64 { return milliseconds(quantile(o.delays, 0.99)) }}
	firstToken  = figure{"FIRST TOKEN", "%.2f ms", func(o *outcome) float64 { return milliseconds(quantile(o.firsts, 0.5)) }}
	tokenRate   = figure{"TOKENS/S", "%.0f", func(o *outcome) float64 { return float64(o.tokens) / o.elapsed.Seconds() }}
	requestRate = figure{"REQUESTS/S", "%.0f", func(o *outcome) float64 { return float64(o.streams-o.failed) / o.elapsed.Seconds() }}
	cpuPerToken = figure{"CPU/TOKEN", "%.1f µs", func(o *outcome) float64 { return o.cpu.Seconds() * 1e6 / float64(max(o.tokens, 1)) }}

	cpuPerRequest = figure{"CPU/REQUEST", "%.2f ms", func(o *outcome) float64 { return milliseconds(o.cpu) / float64(max(o.streams, 1)) }}

	machineBusy = figure{"MACHINE BUSY", "%.0f%%", func(o *outcome) float64 {
		return 100 - 100*o.idle.Seconds()/o.elapsed.Seconds()/float64(runtime.NumCPU())
	}}
)

// compare runs a load through one server after another, round after round, so that
// the machine's drift falls on them alike.
func (b *bench) compare(ctx context.Context, title string, l load, figures ...figure) error {
	fmt.Println(title)
	targets := append([]*target{b.proxy, b.respool}, b.peers...)
	rounds := map[*target][]*outcome{}
	for round := range b.Rounds {
		for _, t := range targets {
			if round == 0 {
				if _, err := (load{clients: 8, order: order{tokens: 8}, length: time.Second}).run(ctx, t); err != nil {
					return err
				}
			}
			var profiling errgroup.Group
			if b.Profile != "" && t == b.respool && round == b.Rounds-1 {
				profiling.Go(func() error { return b.profile(ctx) })
			}
			o, err := l.run(ctx, t)
			err = cmp.Or(err, profiling.Wait())
			if err != nil {
				return err
			}
			rounds[t] = append(rounds[t], o)
			if o.failure != nil {
				fmt.Fprintf(os.Stderr, "%s: %s\n", t.name, terminal.Plain(o.failure.Error()))
			}
		}
	}
	median := func(t *target, f figure) float64 {
		var values []float64
		for _, o := range rounds[t] {
			values = append(values, f.of(o))
		}
		return quantile(values, 0.5)
	}
	rows := [][]string{{"SERVER", "FAILED"}}
	for _, f := range figures {
		rows[0] = append(rows[0], f.heading)
	}
	for _, t := range targets {
		failed, streams := 0, 0
		for _, o := range rounds[t] {
			failed += o.failed
			streams += o.streams
		}
		row := []string{t.name, fmt.Sprintf("%d of %d", failed, streams)}
		for _, f := range figures {
			cell := "-"
			if value := median(t, f); value > 0 {
				cell = fmt.Sprintf(f.format+" (%.2f×)", value, value/median(b.proxy, f))
			}
			row = append(row, cell)
		}
		rows = append(rows, row)
	}
	return terminal.Table(os.Stdout, rows)
}

const pace = time.Second / 50

func single(ctx context.Context, b *bench) error {
	l := load{clients: 1, order: order{tokens: 10, gap: pace / 2}, length: b.Duration}
	return b.compare(ctx, "1 stream at 100 tokens/s", l, medianDelay, firstToken)
}

func paced(ctx context.Context, b *bench) error {
	return b.comparePaced(ctx, "1,000 streams at 50 tokens/s", 1000)
}

// half has two loads, because respool batches more as the load grows. The first has
// half the streams of paced, and the second keeps two cores about half busy.
func half(ctx context.Context, b *bench) error {
	if err := b.comparePaced(ctx, "500 streams at 50 tokens/s", 500); err != nil {
		return err
	}
	return b.comparePaced(ctx, "125 streams at 50 tokens/s", 125)
}

func (b *bench) comparePaced(ctx context.Context, title string, streams int) error {
	l := load{clients: streams, order: order{tokens: 300, gap: pace}, ramp: 2 * time.Second}
	return b.compare(ctx, title, l, tokenRate, cpuPerToken, medianDelay, p99Delay, machineBusy)
}

func unpaced(ctx context.Context, b *bench) error {
	l := load{clients: 64, order: order{tokens: 2000}, length: b.Duration}
	return b.compare(ctx, "64 unpaced streams", l, tokenRate, cpuPerToken, machineBusy)
}

func short(ctx context.Context, b *bench) error {
	l := load{clients: 32, order: order{tokens: 8}, length: b.Duration}
	return b.compare(ctx, "32 clients, 8-token replies", l, requestRate, cpuPerRequest, machineBusy)
}
