package writer

import (
	"context"
	"time"

	"respool/store"
)

// Store is the part of store.Store that the queries use. The simulator's model has it too.
type Store interface {
	RenewLeasesUpTo(ctx context.Context, owner string, lease time.Duration, newestFold int) ([]store.Lease, error)
	HasFreePartition(ctx context.Context) (bool, error)
	AdvanceEpochs(ctx context.Context, owner string) ([]store.Lease, error)
	ReleaseLeases(ctx context.Context, owner string) error
	Concerns(ctx context.Context, partitions []int, queueTimeout time.Duration) ([]store.Concern, error)
	LoadLiveUpTo(ctx context.Context, ids []string, promptLimit, maxBytes, maxEach int) (loaded []*store.Live, leftOut []string, err error)
	Commit(ctx context.Context, writes []store.Write) error
	LandedWrites(ctx context.Context, writes []store.Write) ([]string, error)
}

// Bus is the part of bus.Bus that the queries use.
type Bus interface {
	// AbsentWorkers makes a round trip to NATS, and returns those of the workers that are not connected to it.
	AbsentWorkers(workers []string) ([]string, error)
	// Reconnects counts the times that this process has connected again.
	Reconnects() uint64
}

// A Backend is what queries run against.
type Backend struct {
	Store Store
	Bus   Bus
}

// A Query is a question that the writer waits for the answer to. The writer never runs one itself.
type Query interface {
	Run(ctx context.Context, backend Backend) Result
}

// Ping asks whether NATS answers, and which of some silent workers are not connected to it.
type Ping struct{ Workers []string }

// Run implements Query.
func (q Ping) Run(_ context.Context, b Backend) Result {
	absent, err := b.Bus.AbsentWorkers(q.Workers)
	return Result{Err: err, AbsentWorkers: absent, Reconnects: b.Bus.Reconnects()}
}

// LookForPartition asks whether any partition is free.
type LookForPartition struct{}

// Run implements Query.
func (LookForPartition) Run(ctx context.Context, b Backend) Result {
	free, err := b.Store.HasFreePartition(ctx)
	return Result{Err: err, FreePartition: free}
}

// RenewLeases extends the writer's leases, and takes or gives up partitions to keep its share.
type RenewLeases struct {
	Owner      string
	Lease      time.Duration
	NewestFold int
}

// Run implements Query.
func (q RenewLeases) Run(ctx context.Context, b Backend) Result {
	leases, err := b.Store.RenewLeasesUpTo(ctx, q.Owner, q.Lease, q.NewestFold)
	return Result{Err: err, Leases: leases}
}

// AdvanceEpochs makes the store refuse every commit that the writer has sent so far.
type AdvanceEpochs struct{ Owner string }

// Run implements Query.
func (q AdvanceEpochs) Run(ctx context.Context, b Backend) Result {
	leases, err := b.Store.AdvanceEpochs(ctx, q.Owner)
	return Result{Err: err, Leases: leases}
}

// ReleaseLeases frees the writer's partitions.
type ReleaseLeases struct{ Owner string }

// Run implements Query.
func (q ReleaseLeases) Run(ctx context.Context, b Backend) Result {
	return Result{Err: b.Store.ReleaseLeases(ctx, q.Owner)}
}

// Sweep lists the responses that a timeout or a cancel may apply to.
type Sweep struct {
	Partitions   []int
	QueueTimeout time.Duration
}

// Run implements Query.
func (q Sweep) Run(ctx context.Context, b Backend) Result {
	concerns, err := b.Store.Concerns(ctx, q.Partitions, q.QueueTimeout)
	return Result{Err: err, Concerns: concerns}
}

// Load reads unfinished responses with their logs, up to about MaxBytes. Of one that has MaxEach bytes or more, it reads only the size.
type Load struct {
	IDs               []string
	MaxBytes, MaxEach int
}

// Run implements Query.
func (q Load) Run(ctx context.Context, b Backend) Result {
	loaded, leftOut, err := b.Store.LoadLiveUpTo(ctx, q.IDs, maxGrantedPrompt, q.MaxBytes, q.MaxEach)
	return Result{Err: err, Loaded: loaded, LeftOut: leftOut}
}

// Commit stores all of the writes or none.
type Commit struct{ Writes []store.Write }

// Run implements Query.
func (q Commit) Run(ctx context.Context, b Backend) Result {
	return Result{Err: b.Store.Commit(ctx, q.Writes)}
}

// FindWrites asks which of the writes are stored.
type FindWrites struct{ Writes []store.Write }

// Run implements Query.
func (q FindWrites) Run(ctx context.Context, b Backend) Result {
	landed, err := b.Store.LandedWrites(ctx, q.Writes)
	return Result{Err: err, Landed: landed}
}
