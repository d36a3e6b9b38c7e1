// Package executor does the steps of responses that list and call MCP tools. To the dispatcher it is a worker with one
// engine, which serves schedule.ToolsModel. It reads its tasks and their credentials from Postgres, so that no
// credential crosses NATS. It does each task at most once, and leaves it to the fold to decide what is tried again.
package executor

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/executor/mcpclient"
	"respool/internal/protocol/slots"
	"respool/internal/runhost"
	"respool/internal/schedule"
	"respool/internal/wait"
	"respool/store"
)

const (
	announceEvery = 2 * time.Second
	// retryAfter is the wait after Postgres or a projector has not answered.
	retryAfter = 250 * time.Millisecond
)

// Config is what an Executor needs.
type Config struct {
	// Name must differ from that of every worker.
	Name    string
	Store   *store.Store
	Bus     *bus.Bus
	Log     *slog.Logger
	Metrics prometheus.Registerer
	Client  mcpclient.Config
	// Slots is how many steps it does at once. Each step has several tasks.
	Slots int
	// DrainTimeout is how long calls may go on after the executor is told to stop. Then they are cancelled.
	DrainTimeout time.Duration
}

// An Executor does the tool steps that the dispatcher assigns to it.
type Executor struct {
	config  Config
	client  *mcpclient.Client
	host    *runhost.Host
	metrics *metrics
	// taking ends when the executor is told to stop. From then on it begins no task.
	taking     context.Context
	stopTaking context.CancelFunc
}

// New returns an executor.
func New(config Config) *Executor {
	e := &Executor{config: config, client: mcpclient.New(config.Client)}
	e.taking, e.stopTaking = context.WithCancel(context.Background())
	state := slots.New(config.Name, 1, 0)
	state.Probed(0, []schedule.Model{{Model: events.Model{Name: schedule.ToolsModel}}}, config.Slots)
	e.host = runhost.New(runhost.Config{Name: config.Name, Bus: config.Bus, State: state, DrainTimeout: config.DrainTimeout, Obey: e.obey})
	e.metrics = newMetrics(config.Metrics, e.status)
	return e
}

// Run works until ctx ends, and then drains.
func (e *Executor) Run(ctx context.Context) error {
	e.host.Serve(func(context.Context) {
		e.announce(ctx)
		e.stopTaking()
		e.host.StopTaking()
	})
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	// If this is lost, the executor shows as silent for a while instead.
	_, _ = e.config.Bus.Announce(leaving, events.Announcement{Worker: e.config.Name, Leaving: true})
	return nil
}

// announce keeps the executor in `respool status` until ctx ends. Its work does not depend on that.
func (e *Executor) announce(ctx context.Context) {
	for ctx.Err() == nil {
		status := e.status()
		_, err := e.config.Bus.Announce(ctx, events.Announcement{
			Worker: e.config.Name, TakesOrders: true, LagSeconds: e.host.Lag().Seconds(),
			Executor: &events.ExecutorState{Slots: status.Slots, Busy: status.Running},
		})
		if err != nil {
			wait.For(ctx, retryAfter)
		} else {
			wait.For(ctx, wait.UntilNextTick(announceEvery))
		}
	}
}

func (e *Executor) status() (status slots.Status) {
	e.host.View(func(state *slots.State, now time.Time) { status = state.Status(now, 0) })
	return status
}

// obey refuses every pause, because a call cannot be taken up again.
func (e *Executor) obey(running context.Context, orders *schedule.Orders) {
	e.host.Update(func(state *slots.State, now time.Time) {
		for _, assignment := range orders.Assign {
			if slot := state.Assign(now, assignment, nil); slot != nil {
				e.host.Execute(func() { e.execute(running, slot) })
			}
		}
		for _, key := range orders.Pause {
			state.RefusePause(key)
		}
	})
}
