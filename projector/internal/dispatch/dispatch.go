// Package dispatch keeps a job in the queue for each response that waits for a
// worker. The API publishes a new response's job, and the writer asks for a
// retry's. NATS may lose either, so the dispatcher publishes again, from
// Postgres, whatever still has no run.
package dispatch

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"respool/internal/bus"
	"respool/internal/wait"
	"respool/store"
)

const (
	passEvery    = time.Second
	jobsPerPass  = 2000
	queueTimeout = 3 * time.Second
	storeTimeout = 15 * time.Second
)

// Config is what a Dispatcher needs.
type Config struct {
	Store   *store.Store
	Bus     *bus.Bus
	Log     *slog.Logger
	Metrics prometheus.Registerer
	// Replicas is for the job stream, if the dispatcher has to create it.
	Replicas int
}

// A Dispatcher serves the partitions of one projector.
type Dispatcher struct {
	config     Config
	queueBytes prometheus.Gauge
	partitions atomic.Pointer[[]int]
	ready      atomic.Bool
	// publishAll makes the next pass publish every waiting job, and not only those that are due.
	publishAll atomic.Bool
	// queueCreated is when the job stream was made. A new stream has lost the old one's jobs.
	queueCreated time.Time
}

// New returns a dispatcher with no partitions.
func New(config Config) *Dispatcher {
	d := &Dispatcher{config: config}
	d.queueBytes = promauto.With(config.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "respool_job_stream_bytes", Help: "Size of the job stream, which is all that respool keeps in NATS.",
	})
	d.partitions.Store(&[]int{})
	return d
}

// Ready reports whether the dispatcher is running and the job stream exists.
func (d *Dispatcher) Ready() bool { return d.ready.Load() }

// SetPartitions takes a change of leases. The last owner may have died before it published a job, so all are published again.
func (d *Dispatcher) SetPartitions(partitions []int) {
	d.partitions.Store(&partitions)
	d.publishAll.Store(true)
}

// Run works until ctx ends.
func (d *Dispatcher) Run(ctx context.Context) {
	defer d.ready.Store(false)
	for {
		err := d.pass(ctx)
		if err != nil && ctx.Err() == nil {
			d.publishAll.Store(true)
			d.config.Log.Warn("could not dispatch jobs", "error", err)
		}
		if !wait.For(ctx, wait.UntilNextTick(passEvery)) {
			return
		}
	}
}

func (d *Dispatcher) pass(ctx context.Context) error {
	err := d.ensureQueue(ctx)
	d.ready.Store(err == nil)
	if err != nil {
		return err
	}
	return d.publishDue(ctx)
}

func (d *Dispatcher) ensureQueue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, queueTimeout)
	defer cancel()
	queue, err := d.config.Bus.EnsureQueue(ctx, d.config.Replicas)
	d.queueBytes.Set(float64(queue.Bytes))
	if err != nil {
		return err
	}
	if !queue.Created.Equal(d.queueCreated) {
		d.queueCreated = queue.Created
		d.publishAll.Store(true)
	}
	return nil
}

func (d *Dispatcher) publishDue(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	// The flag is cleared before the partitions are read, so that a change in between is not missed.
	all := d.publishAll.Swap(false)
	partitions := *d.partitions.Load()
	if all {
		if err := d.config.Store.MakeDue(ctx, partitions); err != nil {
			return err
		}
	}
	jobs, err := d.config.Store.DueJobs(ctx, partitions, jobsPerPass)
	for _, job := range jobs {
		d.config.Bus.Dispatch(job)
	}
	return err
}
