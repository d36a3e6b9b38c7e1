// Package worker announces its engines' models, runs the jobs that the dispatcher
// assigns, and publishes what the engines say as frames of raw deltas. It needs
// NATS and nothing else: it never touches Postgres, and never interprets text.
package worker

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"respool/events"
	"respool/gpu"
	"respool/internal/bus"
	"respool/internal/protocol/slots"
	"respool/internal/schedule"
	"respool/internal/wait"
)

const (
	retryAfter = 100 * time.Millisecond
	// flushTimeout is how long a stopping worker waits for its last frames to be committed.
	flushTimeout = 3 * time.Second
)

// Config is what a Worker needs.
type Config struct {
	Name    string
	Engines []*gpu.Engine
	Bus     *bus.Bus
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// InteractiveSlots is how many of each engine's slots background jobs leave free.
	InteractiveSlots int
	// StrictFinish makes a missing finish reason an interruption.
	StrictFinish bool
	// DrainTimeout is how long running generations may go on after the worker
	// is told to stop. Then they are given back.
	DrainTimeout time.Duration
	// MemoryBytes is the budget for large prompts. Zero is 128 MiB.
	MemoryBytes int
}

// A Worker serves its engines.
type Worker struct {
	Config
	engines []*engineLoop
	// changed wakes the announcements.
	changed wait.Signal
	board   *board
	prompts *promptBudget
	// firstRelease says whether to pull jobs.
	firstRelease firstRelease

	mu        sync.Mutex
	links     map[int]*link
	announced []events.Model
	allProbed bool
	gpus      []events.GPU
}

// New returns a worker. Its engines need not be up.
func New(config Config) *Worker {
	w := &Worker{Config: config, changed: wait.NewSignal(), links: map[int]*link{}}
	w.board = newBoard(slots.New(config.Name, len(config.Engines), config.InteractiveSlots))
	w.prompts = newPromptBudget(cmp.Or(config.MemoryBytes, defaultMemoryBytes))
	w.firstRelease.appeared = make(chan struct{})
	for index, engine := range config.Engines {
		w.engines = append(w.engines, newEngineLoop(w, index, engine))
	}
	w.registerMetrics()
	return w
}

// Announced returns the models that the APIs were last told of. It reports false
// until every engine has been tried and those that are up have been announced.
func (w *Worker) Announced() ([]events.Model, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.announced, w.allProbed
}

// Run works until ctx ends, and then drains.
func (w *Worker) Run(ctx context.Context) error {
	// This outlasts every run, because a projector takes a silent worker that is not present for dead.
	presence := w.Bus.ShowPresence(w.Name)
	defer presence.Cancel()

	generating, giveBack := context.WithCancel(context.WithoutCancel(ctx))
	defer giveBack()
	// Orders and reports go on while the worker drains. The first report must find the worker listening.
	orders := w.Bus.ServeOrders(w.Name, func(orders *schedule.Orders) { w.obey(generating, orders) })
	defer orders.Cancel()
	reporting, stopReporting := context.WithCancel(context.WithoutCancel(ctx))
	var reporter sync.WaitGroup
	reporter.Go(func() { w.report(reporting) })

	var loops sync.WaitGroup
	for _, engine := range w.engines {
		loops.Go(func() { engine.run(ctx, generating) })
	}
	loops.Go(func() { w.watchGPUs(ctx) })
	w.announce(ctx)
	w.board.update(func(state *slots.State, _ time.Time) { state.Stop() })
	loops.Wait()

	w.drain(giveBack)
	stopReporting()
	reporter.Wait()
	w.leave(context.WithoutCancel(ctx))
	return nil
}

// drain lets the running generations finish, and gives back those that outlast DrainTimeout.
func (w *Worker) drain(giveBack context.CancelFunc) {
	idle := make(chan struct{})
	go func() {
		w.board.executing.Wait()
		close(idle)
	}()
	awaitIdle := func(timeout time.Duration) {
		select {
		case <-idle:
		case <-time.After(timeout):
		}
	}
	awaitIdle(w.DrainTimeout)
	giveBack()
	awaitIdle(flushTimeout)

	// Closing the links stops the runs whose last frames no projector has answered.
	w.mu.Lock()
	for _, l := range w.links {
		l.close()
	}
	w.mu.Unlock()
	<-idle
}

// link returns the link to a partition's projector, which it opens on first use.
func (w *Worker) link(partition int) *link {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.links[partition] == nil {
		w.links[partition] = openLink(w.Bus, partition)
	}
	return w.links[partition]
}
