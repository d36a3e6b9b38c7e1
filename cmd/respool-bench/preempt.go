package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"respool/internal/terminal"
	"respool/internal/wait"
)

// The load of the part preempt. Chat alone takes about a third of the slots.
const (
	preemptEngines   = 4
	preemptSlots     = 4
	chatsPerSecond   = 10
	chatsPerRound    = 200
	chatOutputTokens = 25
	flexOutputTokens = 200
	promptTokens     = 500
	// flexClients is how many flex responses are unfinished at all times.
	flexClients = 3 * preemptEngines * preemptSlots
)

// A preemptRun has the engines of the part, and counts what the clients have received.
type preemptRun struct {
	*bench
	engines                       []*slotEngine
	receivedTokens, flexResponses atomic.Int64
}

// A chatOutcome adds up the rounds of one load.
type chatOutcome struct {
	answers           []answer
	elapsed, slotTime time.Duration
}

func preempt(ctx context.Context, b *bench) error {
	p := &preemptRun{bench: b}
	var handlers []http.Handler
	for range preemptEngines {
		engine := newSlotEngine(engineSpec{
			slots: preemptSlots, tokenBytes: wordBytes, blockTokens: 16, cacheBlocks: 4096, prefillCost: 100 * time.Microsecond, gap: pace,
		})
		p.engines, handlers = append(p.engines, engine), append(handlers, engine)
	}
	if err := b.startFleet(ctx, handlers, preemptSlots); err != nil {
		return err
	}
	fmt.Printf("%d chats a second on %d engines of %d slots\n", chatsPerSecond, preemptEngines, preemptSlots)
	var alone, beside chatOutcome
	for round := range b.Rounds {
		if err := p.chat(ctx, round, &alone); err != nil {
			return err
		}
		if err := p.chatBesideFlex(ctx, round, &beside); err != nil {
			return err
		}
	}
	rows := [][]string{{"BACKLOG", "CHATS", "MEDIAN FIRST TOKEN", "P99", "SLOTS BUSY"}, alone.row("none"), beside.row("flex")}
	if err := terminal.Table(os.Stdout, rows); err != nil {
		return err
	}
	fmt.Printf("The target for the p99 beside flex is %.0f ms.\n", 1.2*firstTokenTime(alone.answers, 0.99)+50)
	return p.printPauses()
}

func (o *chatOutcome) row(backlog string) []string {
	return []string{
		backlog, fmt.Sprint(len(o.answers)),
		fmt.Sprintf("%.0f ms", firstTokenTime(o.answers, 0.5)), fmt.Sprintf("%.0f ms", firstTokenTime(o.answers, 0.99)),
		percent(int(o.slotTime), int(o.elapsed)*preemptEngines*preemptSlots),
	}
}

// askNew sends a prompt that no cache has.
func (p *preemptRun) askNew(ctx context.Context, tier string, outputTokens int) (answer, error) {
	q := newQuestion(outputTokens, words(rand.Uint64(), promptTokens*wordBytes))
	q.ServiceTier = tier
	a, err := p.respool.ask(ctx, q)
	p.receivedTokens.Add(int64(outputTokens))
	return a, err
}

func (p *preemptRun) slotTime() (total time.Duration) {
	for _, engine := range p.engines {
		total += engine.workSoFar().slotTime
	}
	return total
}

// chat sends interactive requests at random times, which depend only on the round.
func (p *preemptRun) chat(ctx context.Context, round int, outcome *chatOutcome) error {
	arrivals := rand.New(rand.NewPCG(uint64(round), 0))
	answers := make([]answer, chatsPerRound)
	clients, running := errgroup.WithContext(ctx)
	began, slotTimeBefore := time.Now(), p.slotTime()
	due := began
	for i := range answers {
		due = due.Add(time.Duration(arrivals.ExpFloat64() * float64(time.Second) / chatsPerSecond))
		if !wait.For(running, time.Until(due)) {
			break
		}
		clients.Go(func() (err error) {
			answers[i], err = p.askNew(running, "", chatOutputTokens)
			return err
		})
	}
	err := cmp.Or(clients.Wait(), ctx.Err())
	outcome.answers = append(outcome.answers, answers...)
	outcome.elapsed += time.Since(began)
	outcome.slotTime += p.slotTime() - slotTimeBefore
	return err
}

// chatBesideFlex keeps a flex backlog for as long as the chats come, and then lets all of it finish.
func (p *preemptRun) chatBesideFlex(ctx context.Context, round int, outcome *chatOutcome) error {
	clients, running := errgroup.WithContext(ctx)
	var chatIsOver atomic.Bool
	for range flexClients {
		clients.Go(func() error {
			for !chatIsOver.Load() {
				// Lengths vary, so that the slots do not all come free together.
				if _, err := p.askNew(running, "flex", flexOutputTokens/2+rand.IntN(flexOutputTokens)); err != nil {
					return err
				}
				p.flexResponses.Add(1)
			}
			return nil
		})
	}
	clients.Go(func() error {
		defer chatIsOver.Store(true)
		wait.For(running, time.Second) // for the backlog to take the slots
		return p.chat(running, round, outcome)
	})
	return clients.Wait()
}

func (p *preemptRun) printPauses() error {
	calls := map[uint64]int{}
	generated := 0
	for _, engine := range p.engines {
		work := engine.workSoFar()
		generated += work.outputTokens
		for _, seed := range work.answers {
			calls[seed]++
		}
	}
	paused, pauses := 0, 0
	for _, count := range calls {
		if count > 1 {
			paused++
			pauses += count - 1
		}
	}
	if paused == 0 {
		return errors.New("no response was paused")
	}
	twice := generated - int(p.receivedTokens.Load())
	fmt.Printf("%d of %d flex responses were paused, %d times in all. Every response had exactly its text.\n",
		paused, p.flexResponses.Load(), pauses)
	fmt.Printf("%d of %d output tokens (%s) were generated a second time.\n", twice, generated, percent(twice, generated))
	return nil
}
