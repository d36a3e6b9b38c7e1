package dispatch

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"respool/events"
	"respool/internal/wait"
	"respool/store"
)

const (
	passEvery   = time.Second
	jobsPerPass = 2000
	// announcementAge is how long a worker is taken to be there after it has announced itself.
	announcementAge = 10 * time.Second
)

// releasedWorkers gives work to the workers of the first release, which take no
// orders. Each waiting job of their models is also put in the JetStream stream that
// they pull from. If a job is assigned too, the first run to claim it gets it.
type releasedWorkers struct {
	config      Config
	streamBytes prometheus.Gauge
	// newModel wakes run when such a worker announces a model that none had.
	newModel wait.Signal

	mu sync.Mutex
	// pulled and ordered have when each model was last announced by a worker that pulls jobs, and by one that takes orders.
	pulled, ordered map[string]time.Time
}

func newReleasedWorkers(config Config, streamBytes prometheus.Gauge) *releasedWorkers {
	return &releasedWorkers{
		config: config, streamBytes: streamBytes, newModel: wait.NewSignal(), pulled: map[string]time.Time{}, ordered: map[string]time.Time{},
	}
}

func (r *releasedWorkers) hear(a *events.Announcement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, model := range a.Models {
		if a.TakesOrders {
			r.ordered[model.Name] = time.Now()
			continue
		}
		if r.pulled[model.Name].IsZero() {
			r.newModel.Notify()
		}
		r.pulled[model.Name] = time.Now()
	}
}

// offer publishes jobs that have just begun to wait. Where today's workers serve the model too, a
// further attempt is left to them until it is due, because they have more ways to go on.
func (r *releasedWorkers) offer(jobs []events.Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, job := range jobs {
		if !r.pulled[job.Model].IsZero() && (job.Attempt == 1 || r.ordered[job.Model].IsZero()) {
			r.config.Bus.Dispatch(job)
		}
	}
}

// pulledModels forgets the workers that have gone.
func (r *releasedWorkers) pulledModels() map[string]time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	isOld := func(_ string, at time.Time) bool { return time.Since(at) > announcementAge }
	maps.DeleteFunc(r.pulled, isOld)
	maps.DeleteFunc(r.ordered, isOld)
	return maps.Clone(r.pulled)
}

// run publishes again whatever still has no run, since NATS may lose any job.
func (r *releasedWorkers) run(ctx context.Context) {
	// filled is the creation time of the stream that has been given every waiting job.
	var filled time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.newModel:
			filled = time.Time{}
		case <-time.After(wait.UntilNextTick(passEvery)):
		}
		models := r.pulledModels()
		if len(models) == 0 {
			continue
		}
		var err error
		filled, err = r.publishDue(ctx, models, filled)
		if err != nil && ctx.Err() == nil {
			r.config.Log.Warn("could not queue jobs for a worker of the first release, which needs JetStream", "error", err)
		}
	}
}

// publishDue returns the new value of filled.
func (r *releasedWorkers) publishDue(ctx context.Context, models map[string]time.Time, filled time.Time) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	queue, err := r.config.Bus.EnsureQueue(ctx, r.config.Replicas)
	if err != nil {
		return time.Time{}, err
	}
	r.streamBytes.Set(float64(queue.Bytes))
	partitions := make([]int, store.Partitions)
	for i := range partitions {
		partitions[i] = i
	}
	if !queue.Created.Equal(filled) {
		if err := r.config.Store.MakeDue(ctx, partitions); err != nil {
			return time.Time{}, err
		}
	}
	jobs, err := r.config.Store.DueJobs(ctx, partitions, jobsPerPass)
	for _, job := range jobs {
		if _, pulled := models[job.Model]; pulled {
			r.config.Bus.Dispatch(job)
		}
	}
	return queue.Created, err
}
