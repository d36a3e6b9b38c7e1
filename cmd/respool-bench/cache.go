package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"respool/internal/terminal"
	"respool/internal/wait"
)

// The engines of the part cache, in the trace's own time and tokens.
const (
	cacheEngines     = 8
	cacheSlots       = 16
	tracePrefillCost = 100 * time.Microsecond
	traceTokenGap    = 30 * time.Millisecond
	// outputScale is how many of the trace's output tokens one generated token stands for.
	outputScale = 64
	// sizeStep is the factor by which the smaller and the larger cache differ from the engines' own.
	sizeStep = 4
)

type cacheOptions struct {
	Trace           string `placeholder:"FILE" help:"The trace that the part cache replays, in Mooncake's format. Default: a small generated one."`
	Speed           int    `default:"30" help:"How many times faster than its own time the trace is replayed, from 1 to 1000."`
	CacheBlocks     int    `default:"2048" help:"The size of each engine's cache in blocks of 512 tokens, from 4 to 1000000."`
	TokenBytes      int    `default:"1" help:"The bytes of text for each token of the trace's prompts, from 1 to 4."`
	MessagePerBlock bool   `help:"Send each block of a prompt as a message of its own."`
}

func (o *cacheOptions) check() error {
	return cmp.Or(
		checkRange("--speed", o.Speed, 1, 1000),
		checkRange("--cache-blocks", o.CacheBlocks, sizeStep, 1_000_000),
		checkRange("--token-bytes", o.TokenBytes, 1, 4))
}

// texts returns a request's prompt, block by block. A block's text depends on nothing but its id.
func (r *traceRequest) texts(tokenBytes int) []string {
	var texts []string
	for i, id := range r.blocks {
		tokens := min(r.inputTokens-i*traceBlockTokens, traceBlockTokens)
		texts = append(texts, words(uint64(id), tokens*tokenBytes))
	}
	return texts
}

func (o *cacheOptions) question(r *traceRequest) question {
	texts := r.texts(o.TokenBytes)
	if !o.MessagePerBlock {
		texts = []string{strings.Join(texts, "")}
	}
	// The slot is taken from the first token to the last, so n gaps need n+1 tokens.
	return newQuestion(1+(r.outputTokens+outputScale/2)/outputScale, texts...)
}

// A traceRun is one replay of a trace.
type traceRun struct {
	placement string
	answers   []answer
	engines   []engineWork
	// cores is how many respool and its Postgres used, on average.
	cores float64
}

func cache(ctx context.Context, b *bench) (err error) {
	trace := generateTrace()
	if b.Trace != "" {
		trace, err = readTrace(b.Trace)
		if err != nil {
			return err
		}
	}
	fmt.Printf("%d requests on %d engines, at %d times their speed: two runs of %s\n",
		len(trace), cacheEngines, b.Speed, (trace[len(trace)-1].at / time.Duration(b.Speed)).Round(time.Second))
	placed, err := runTrace(ctx, b.options, trace, false)
	if err != nil {
		return err
	}
	random, err := runTrace(ctx, b.options, trace, true)
	if err != nil {
		return err
	}
	if err := printRuns(placed, random); err != nil {
		return err
	}
	fmt.Println()
	return printHits(&b.cacheOptions, trace, placed, random)
}

// runTrace replays a trace through a fresh respool and fresh engines.
func runTrace(ctx context.Context, o *options, trace []traceRequest, shuffled bool) (*traceRun, error) {
	speed := time.Duration(o.Speed)
	run := &traceRun{placement: "respool", answers: make([]answer, len(trace))}
	var engines []*slotEngine
	var handlers []http.Handler
	for range cacheEngines {
		engine := newSlotEngine(engineSpec{
			slots: cacheSlots, tokenBytes: o.TokenBytes, blockTokens: traceBlockTokens, cacheBlocks: o.CacheBlocks,
			prefillCost: tracePrefillCost / speed, gap: traceTokenGap * outputScale / speed,
		})
		engines, handlers = append(engines, engine), append(handlers, engine)
	}
	if shuffled {
		run.placement = "random"
		shuffle := func(w http.ResponseWriter, r *http.Request) { engines[rand.IntN(len(engines))].ServeHTTP(w, r) }
		handlers = slices.Repeat([]http.Handler{http.HandlerFunc(shuffle)}, cacheEngines)
	}
	b := &bench{options: o}
	defer b.stop()
	if err := b.startFleet(ctx, handlers, cacheSlots); err != nil {
		return nil, err
	}

	clients, running := errgroup.WithContext(ctx)
	if o.Profile != "" && !shuffled {
		clients.Go(func() error { return b.profile(running) })
	}
	before, began := cpu(b.respool.pid), time.Now()
	for i := range trace {
		if !wait.For(running, time.Until(began.Add(trace[i].at/speed))) {
			break
		}
		clients.Go(func() (err error) {
			run.answers[i], err = b.respool.ask(running, o.question(&trace[i]))
			return err
		})
	}
	err := cmp.Or(clients.Wait(), ctx.Err())
	run.cores = (cpu(b.respool.pid) - before).Seconds() / time.Since(began).Seconds()
	for _, engine := range engines {
		run.engines = append(run.engines, engine.workSoFar())
	}
	return run, err
}

func percent(part, whole int) string {
	if whole == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(whole))
}

// printRuns shows what the clients saw, and how evenly the engines were used.
func printRuns(runs ...*traceRun) error {
	rows := [][]string{{"PLACEMENT", "CACHED_TOKENS", "MEDIAN FIRST TOKEN", "MEAN", "P99", "ENGINES' SHARES OF SLOT TIME", "CORES"}}
	for _, run := range runs {
		var cached, input int
		var waited, allSlotTime time.Duration
		for _, a := range run.answers {
			cached += a.usage.InputDetails.CachedTokens
			input += a.usage.InputTokens
			waited += a.firstToken
		}
		var slotTimes []time.Duration
		for _, work := range run.engines {
			slotTimes = append(slotTimes, work.slotTime)
			allSlotTime += work.slotTime
		}
		rows = append(rows, []string{
			run.placement, percent(cached, input),
			fmt.Sprintf("%.1f ms", firstTokenTime(run.answers, 0.5)),
			fmt.Sprintf("%.1f ms", milliseconds(waited)/float64(len(run.answers))),
			fmt.Sprintf("%.0f ms", firstTokenTime(run.answers, 0.99)),
			percent(int(slices.Min(slotTimes)), int(allSlotTime)) + " to " + percent(int(slices.Max(slotTimes)), int(allSlotTime)),
			fmt.Sprintf("%.2f", run.cores),
		})
	}
	return terminal.Table(os.Stdout, rows)
}

// printHits gives the prompts that each engine read to caches of three sizes, and the whole trace to one pooled cache.
func printHits(o *cacheOptions, trace []traceRequest, placed, random *traceRun) error {
	var prompts [][]uint64
	tokens := 0
	for i := range trace {
		prompts = append(prompts, hashBlocks(strings.Join(trace[i].texts(o.TokenBytes), ""), traceBlockTokens*o.TokenBytes))
		tokens += trace[i].inputTokens
	}
	rows := [][]string{{"BLOCKS AN ENGINE", "POOLED HITS", "RESPOOL", "OF POOLED", "RANDOM", "OF POOLED"}}
	for _, size := range []int{o.CacheBlocks / sizeStep, o.CacheBlocks, o.CacheBlocks * sizeStep} {
		pooled := cacheHits(prompts, size*cacheEngines)
		row := []string{fmt.Sprint(size), percent(pooled*traceBlockTokens, tokens)}
		for _, run := range []*traceRun{placed, random} {
			hits := 0
			for _, work := range run.engines {
				hits += cacheHits(work.prompts, size)
			}
			row = append(row, percent(hits*traceBlockTokens, tokens), percent(hits, pooled))
		}
		rows = append(rows, row)
	}
	return terminal.Table(os.Stdout, rows)
}
