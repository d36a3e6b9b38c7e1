// Package projector feeds workers' frames to the fold and commits the result.
// It owns partition leases, attempts, sweeps and the webhook outbox. It decides
// no status: that is the fold's.
//
// One goroutine owns all of the state. It works in turns: take every waiting
// frame, fold, commit once, and only then announce and reply. After any error
// it forgets what it folded and starts again from Postgres.
package projector

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/wait"
	"respool/projector/webhook"
	"respool/store"
)

// queryTimeout bounds every call to Postgres, so that a dead connection costs a
// turn and not the process.
const queryTimeout = 15 * time.Second

// Config is what a Projector needs.
type Config struct {
	// Name is unique to the process.
	Name    string
	Store   *store.Store
	Bus     *bus.Bus
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Lease is how long a silent worker or projector keeps its work.
	Lease time.Duration
	// QueueTimeout is how long a response may wait for a worker.
	QueueTimeout time.Duration
	// Retention is how long an ended response is kept; zero is for ever.
	Retention time.Duration
	// Replicas is for the job stream, if this projector has to create it.
	Replicas int
	// Alone says that the only workers are this process's own, so that runs
	// left by an earlier one are dead without waiting for their lease.
	Alone bool
	// Webhooks are told of the ends of background responses.
	Webhooks webhook.Endpoints
}

// A Projector writes the responses of the partitions that it holds.
type Projector struct {
	Config
	metrics *metrics
	inbox   chan message
	sender  *webhook.Sender
	// held is the partitions, for the chores that run beside the main loop.
	held  atomic.Pointer[[]int]
	ready atomic.Bool
	// busy is set while many responses are running.
	busy atomic.Bool
	// unsealed is set when there may be a finished log to seal.
	unsealed atomic.Bool
	// requeue asks for every waiting job to be published again.
	requeue atomic.Bool

	partitions map[int]*partition
	renewedAt  time.Time
	// inDoubt is set after a commit whose outcome is unknown.
	inDoubt bool
	// cutOffAt is when NATS stopped answering, while it does not.
	cutOffAt time.Time
	// running holds the fold of each response that has a run.
	running map[string]*response
	// strikes counts the commits in a row that Postgres refused for a response.
	strikes map[string]int
	watches map[string]*watch
	// clock advances only while the projector is connected and caught up, so that
	// an outage is not taken for everybody's death.
	clock time.Duration
	swept bool
}

// A message is a frame or a notice.
type message struct {
	frame  *bus.Frame
	notice *events.Notice
}

// New makes a projector.
func New(config Config) *Projector {
	p := &Projector{
		Config: config, metrics: newMetrics(config.Metrics), inbox: make(chan message, 1024),
		partitions: map[int]*partition{}, running: map[string]*response{}, strikes: map[string]int{}, watches: map[string]*watch{},
	}
	p.sender = webhook.NewSender(config.Webhooks, config.Store, config.Log, config.Metrics)
	p.held.Store(&[]int{})
	return p
}

// Ready reports whether the projector has its share of partitions and a job queue.
func (p *Projector) Ready() bool { return p.ready.Load() }

// Run works until ctx ends, and then gives up its partitions.
func (p *Projector) Run(ctx context.Context) error {
	defer p.Bus.ServeAnnouncements(func(a events.Announcement) error { return p.rememberWorker(ctx, a) }).Cancel()
	p.tend(ctx)
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() { p.dispatch(ctx) })
	chores.Go(func() { p.keepHouse(ctx) })
	chores.Go(func() { p.forgetOld(ctx) })
	chores.Go(func() { p.sender.Run(ctx) })

	ticker := time.NewTicker(p.tick())
	defer ticker.Stop()
	defer time.AfterFunc(wait.UntilNextTick(p.tick()), func() { ticker.Reset(p.tick()) }).Stop()
	for lastTurn := (time.Time{}); ; {
		select {
		case <-ctx.Done():
			p.ready.Store(false)
			p.resign(context.WithoutCancel(ctx))
			return nil
		case first := <-p.inbox:
			time.Sleep(time.Until(lastTurn.Add(p.turnGap())))
			lastTurn = time.Now()
			p.turn(ctx, p.takeWaiting(first), nil)
		case <-ticker.C:
			p.tend(ctx)
		}
	}
}

// turnGap is the least time from one turn to the next. A commit has a fixed
// cost, so with several responses running it pays to let their frames gather.
func (p *Projector) turnGap() time.Duration {
	return min(time.Duration(max(len(p.running)-4, 0))*time.Millisecond/4, 5*time.Millisecond)
}

// turnDeltas bounds one commit.
const turnDeltas = 50_000

func (p *Projector) takeWaiting(batch ...message) []message {
	for deltas := 0; deltas < turnDeltas && len(batch) < cap(p.inbox); {
		select {
		case m := <-p.inbox:
			batch = append(batch, m)
			if m.frame != nil {
				for _, run := range m.frame.Runs {
					deltas += len(run.Deltas)
				}
			}
		default:
			return batch
		}
	}
	return batch
}

// receive drops a message when the inbox is full. Its sender says it again.
func (p *Projector) receive(m message) {
	select {
	case p.inbox <- m:
	default:
	}
}

// warn logs an error, unless it comes of the projector being stopped.
func (p *Projector) warn(ctx context.Context, what string, err error) {
	if err != nil && ctx.Err() == nil {
		p.Log.Warn(what, "error", err)
	}
}

// bounded runs one step under queryTimeout.
func bounded[T any](ctx context.Context, step func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return step(ctx)
}

func boundedDo(ctx context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return step(ctx)
}
