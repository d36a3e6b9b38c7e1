// Package janitor does the work on responses that have ended: it seals their
// logs, erases those that were deleted, and expires those past their retention.
// It works in small batches, and gives way to running responses.
package janitor

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"respool/store"
)

const (
	passEvery    = time.Second
	queryTimeout = 15 * time.Second
)

// Config is what a Janitor needs.
type Config struct {
	Store *store.Store
	Log   *slog.Logger
	// Retention is how long an ended response is kept; zero is for ever.
	Retention time.Duration
}

// A Janitor works for one projector.
type Janitor struct {
	config Config
	// partitions are those whose logs it seals.
	partitions atomic.Pointer[[]int]
	// running is how many responses the projector is running.
	running atomic.Int64
	// mayHaveUnsealed spares an idle projector the query for logs to seal.
	mayHaveUnsealed atomic.Bool
}

// New returns a janitor with no partitions.
func New(config Config) *Janitor {
	j := &Janitor{config: config}
	j.partitions.Store(&[]int{})
	return j
}

// SetPartitions takes a change of leases.
func (j *Janitor) SetPartitions(partitions []int) {
	j.partitions.Store(&partitions)
	j.mayHaveUnsealed.Store(true)
}

// SetRunning tells the janitor how many responses are running.
func (j *Janitor) SetRunning(count int) { j.running.Store(int64(count)) }

// NoteEnding tells the janitor that a response has ended.
func (j *Janitor) NoteEnding() { j.mayHaveUnsealed.Store(true) }

// Run works until ctx ends.
func (j *Janitor) Run(ctx context.Context) {
	var loops sync.WaitGroup
	loops.Go(func() { j.sealAndErase(ctx) })
	loops.Go(func() { j.expire(ctx) })
	loops.Wait()
}

// A task works on up to limit rows, and returns how many it found.
type task func(ctx context.Context, limit int) (int, error)

// runTask runs a task under queryTimeout, and logs its failure unless the janitor is being stopped.
func (j *Janitor) runTask(ctx context.Context, work task, limit int, failure string) (int, error) {
	bounded, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	count, err := work(bounded, limit)
	if err != nil && ctx.Err() == nil {
		j.config.Log.Warn(failure, "error", err)
	}
	return count, err
}
