package memstore_test

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/protocol/dispatcher"
	"respool/internal/protocol/memstore"
	"respool/internal/protocol/writer"
	"respool/internal/schedule"
	"respool/internal/testkit"
	"respool/projector/fold"
	"respool/store"
)

func TestMain(m *testing.M) { os.Exit(testkit.Run(m)) }

// contract is every method that the model has.
type contract interface {
	writer.Store
	KeepAlive(ctx context.Context, owner string, lease time.Duration) error
	dispatcher.Store
	Accept(ctx context.Context, a *store.Accepted) error
	OrderCancel(ctx context.Context, tenant, id, reason string) (bool, error)
	PromptPiece(ctx context.Context, request events.PromptRequest) ([]byte, error)
	ToolWork(ctx context.Context, id string, attempt int) (*store.ToolWork, error)
	Seal(ctx context.Context, partitions []int, limit int) (int, error)
	Records(ctx context.Context, filter store.Filter) ([]*store.Record, error)
}

// A subject is Postgres or the model, with a way to let time pass in it.
type subject struct {
	contract
	t      *testing.T
	elapse func(time.Duration)
}

// lease is so long that the time which a test itself takes does not count.
const lease = time.Hour

var (
	createdAt     = time.Unix(1_800_000_000, 0)
	allPartitions = []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
)

func newModel(t *testing.T) *subject {
	now := createdAt
	model := memstore.New(func() time.Time { return now })
	return &subject{contract: model, t: t, elapse: func(d time.Duration) { now = now.Add(d) }}
}

// newPostgres lets time pass by moving every stored time back.
func newPostgres(t *testing.T) *subject {
	s, url := testkit.Store(t)
	return &subject{contract: s, t: t, elapse: func(d time.Duration) {
		testkit.Exec(t, url, `
			WITH a AS (UPDATE partitions SET expires_at = expires_at - $1::interval),
				b AS (UPDATE projectors SET expires_at = expires_at - $1::interval, started_at = started_at - $1::interval)
			UPDATE live SET waiting_since = waiting_since - $1::interval`, d)
	}}
}

func onBoth(t *testing.T, test func(t *testing.T, s *subject)) {
	t.Parallel()
	t.Run("model", func(t *testing.T) { test(t, newModel(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, newPostgres(t)) })
}

func byPartition(leases []store.Lease) []store.Lease {
	return slices.SortedFunc(slices.Values(leases), func(a, b store.Lease) int { return cmp.Compare(a.Partition, b.Partition) })
}

func (s *subject) renew(owner string, newestFold int) []store.Lease {
	leases, err := s.RenewLeasesUpTo(s.t.Context(), owner, lease, newestFold)
	require.NoError(s.t, err)
	return byPartition(leases)
}

func (s *subject) hasFreePartition() bool {
	free, err := s.HasFreePartition(s.t.Context())
	require.NoError(s.t, err)
	return free
}

func responseID(number int) string { return events.ResponseID(int64(number), [12]byte{}) }

// accept stores a response in the partition of its number, and returns a draft at the start of its log.
func (s *subject) accept(number, foldVersion int, grace time.Duration) *draft {
	request := events.Request{Model: "m", Store: true, Background: true}
	return s.acceptFold(number, fold.New(responseID(number), createdAt.Unix(), &request), request, foldVersion, grace)
}

var access = &events.MCPAccess{URL: "http://127.0.0.1/mcp?key=secret", Headers: map[string]string{"Authorization": "Bearer secret"}}

// acceptLoop is accept for a response whose first step lists a server's tools.
func (s *subject) acceptLoop(number int) *draft {
	server := events.MCPServer{Label: "s", Approval: events.MCPApproval{Mode: events.ApproveNever}, Access: access}
	request := events.Request{Model: "m", Store: true, Background: true, MCP: &events.MCP{Servers: []events.MCPServer{server}, MaxRounds: 8}}
	f, err := fold.NewVersion(fold.Newest, responseID(number), createdAt.Unix(), &request)
	require.NoError(s.t, err)
	return s.acceptFold(number, f, request, fold.Newest, 0)
}

func (s *subject) acceptFold(number int, f *fold.Fold, request events.Request, foldVersion int, grace time.Duration) *draft {
	d := &draft{id: responseID(number), partition: number % store.Partitions, fold: f, nextDelta: 1, nextSequence: 1}
	created := d.fold.Take().Events
	d.short = new(store.ShortLog).Add([]events.Delta{{Kind: events.KindClock, Time: createdAt.Unix()}}, events.EncodeEvents(0, created))
	require.NoError(s.t, s.Accept(s.t.Context(), &store.Accepted{
		ID: d.id, Tenant: "t", Partition: d.partition, CreatedAt: createdAt, Status: events.Queued, FoldVersion: foldVersion,
		Prompt: &events.Prompt{Request: request}, Grace: grace, Created: created[0], Demand: demand, Resume: f.Resume(),
	}))
	return d
}

// A draft makes the writes of one response.
type draft struct {
	id                      string
	partition               int
	fold                    *fold.Fold
	nextDelta, nextSequence int
	// short is the log so far. Setting it to nil keeps the last commit from sealing the log.
	short *store.ShortLog
}

func start(attempt int) events.Delta {
	return events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: attempt, Run: 7}}
}

func executorStart(attempt int) events.Delta {
	delta := start(attempt)
	delta.Start.IsExecutor = true
	return delta
}

var demand = schedule.Demand{Class: schedule.Flex, Prefixes: []schedule.Prefix{{Hash: 1<<64 - 1, Tokens: 3}}}

var (
	text     = events.Delta{Kind: events.KindText, Text: "a"}
	done     = events.Delta{Kind: events.KindClose, Text: events.CloseDone}
	released = events.Delta{Kind: events.KindClose, Text: events.CloseReleased}
	lost     = events.Delta{Kind: events.KindLost}
	cancel   = events.Delta{Kind: events.KindCancel}
)

// write folds deltas, and returns the write that stores them under a lease with this epoch.
func (d *draft) write(epoch int64, deltas ...events.Delta) store.Write {
	before := d.fold.State()
	for i := range deltas {
		d.fold.Apply(&deltas[i])
	}
	changes, state := d.fold.Take(), d.fold.State()
	w := store.Write{
		ID: d.id, Lease: store.Lease{Partition: d.partition, Epoch: epoch}, FirstDelta: d.nextDelta, Deltas: deltas,
		FirstSequence: d.nextSequence, EventCount: len(changes.Events), Events: events.EncodeEvents(d.nextSequence, changes.Events),
		Items: map[int]events.Item{},
	}
	for _, changed := range changes.Items {
		w.Items[changed.Index] = changed.Item
	}
	if state.Status.Ended() {
		w.End = &store.End{Response: d.fold.Response(), Rule: string(d.fold.Verdict().Rule), Earlier: d.short}
	} else if state.Attempt != before.Attempt || state.Running != before.Running {
		w.Attempt = &store.Attempt{
			Number: state.Attempt, Running: state.Running, Resume: d.fold.Resume(), Retry: &schedule.Retry{Attempt: 2, Failures: 1},
			StillWaiting: d.fold.HandBacks() > 0, Dequeued: state.Status != before.Status,
		}
	}
	d.short = d.short.Add(deltas, w.Events)
	d.nextDelta += len(deltas)
	d.nextSequence += w.EventCount
	return w
}

func (s *subject) commit(writes ...store.Write) error { return s.Commit(s.t.Context(), writes) }

func (s *subject) mustCommit(writes ...store.Write) {
	s.t.Helper()
	require.NoError(s.t, s.commit(writes...))
}

func (s *subject) load(id string, promptLimit int) *store.Live {
	loaded, _, err := s.LoadLiveUpTo(s.t.Context(), []string{id}, promptLimit, 1, 1<<30)
	require.NoError(s.t, err)
	if len(loaded) == 0 {
		return nil
	}
	loaded[0].CreatedAt = loaded[0].CreatedAt.UTC()
	// The sizes are estimates, and the store counts a byte more for each column that it has not compressed.
	loaded[0].Bytes, loaded[0].RequestBytes = 0, 0
	return loaded[0]
}

func (s *subject) concerns(partitions []int, queueTimeout time.Duration) []store.Concern {
	concerns, err := s.Concerns(s.t.Context(), partitions, queueTimeout)
	require.NoError(s.t, err)
	return slices.SortedFunc(slices.Values(concerns), func(a, b store.Concern) int { return cmp.Compare(a.ID, b.ID) })
}

func (s *subject) tickets(ids ...string) []schedule.Ticket {
	tickets, err := s.Tickets(s.t.Context(), ids)
	require.NoError(s.t, err)
	for i := range tickets {
		tickets[i].AcceptedAt = tickets[i].AcceptedAt.UTC()
	}
	return tickets
}

// stored is what the simulator reads of a response, with the log's rows joined.
type stored struct {
	Status         events.Status
	Rule, Response string
	Live           bool
	Items          []string
	Deltas         []events.Delta
	Events         []events.Event
}

func (s *subject) stored(id string) stored {
	records, err := s.Records(s.t.Context(), store.Filter{IDs: []string{id}})
	require.NoError(s.t, err)
	r := records[0]
	out := stored{Status: r.Status, Rule: r.Rule, Response: string(r.Response), Live: r.Live}
	for _, item := range r.Items {
		out.Items = append(out.Items, fmt.Sprintf("%d %s %s %s", item.Index, item.Type, item.Status, item.Item))
	}
	for _, row := range r.Log {
		out.Deltas = append(out.Deltas, row.Deltas...)
		out.Events = append(out.Events, row.Events...)
	}
	return out
}
