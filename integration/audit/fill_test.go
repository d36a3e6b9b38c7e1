package audit

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/audit"
	"respool/events"
	"respool/internal/testkit"
	"respool/projector/fold"
	"respool/store"
)

// A shelf is a database that is filled as an API and a projector would fill it,
// through the same fold and store calls, but from given deltas.
type shelf struct {
	*store.Store
	t      testing.TB
	url    string
	leases [store.Partitions]store.Lease
	// foldVersion is that of the responses to come.
	foldVersion int
}

func newShelf(t testing.TB) *shelf {
	s := &shelf{t: t, foldVersion: 1}
	s.Store, s.url = testkit.Store(t)
	leases, err := s.RenewLeasesUpTo(t.Context(), "filler", time.Hour, fold.Newest)
	require.NoError(t, err)
	for _, lease := range leases {
		s.leases[lease.Partition] = lease
	}
	return s
}

// A draft is an accepted response.
type draft struct {
	id                      string
	lease                   store.Lease
	fold                    *fold.Fold
	nextDelta, nextSequence int
}

func (s *shelf) accept(request events.Request, now time.Time) (*draft, error) {
	var random [12]byte
	_, _ = rand.Read(random[:]) // never fails
	id := events.ResponseID(now.UnixMilli(), random)
	request.Model, request.Store = testkit.Model, true
	f, err := fold.NewVersion(s.foldVersion, id, now.Unix(), &request)
	if err != nil {
		return nil, err
	}
	d := &draft{id: id, lease: s.leases[store.PartitionOf(id)], fold: f, nextDelta: 1, nextSequence: 1}
	return d, s.Accept(s.t.Context(), &store.Accepted{
		ID: id, Tenant: "default", Partition: d.lease.Partition, CreatedAt: now, Status: d.fold.State().Status,
		FoldVersion: s.foldVersion, Prompt: &events.Prompt{Request: request}, Created: d.fold.Take().Events[0],
	})
}

func (d *draft) write(deltas ...events.Delta) store.Write {
	before := d.fold.State()
	for i := range deltas {
		d.fold.Apply(&deltas[i])
	}
	changes, state := d.fold.Take(), d.fold.State()
	w := store.Write{
		ID: d.id, Lease: d.lease, FirstDelta: d.nextDelta, Deltas: deltas, Items: map[int]events.Item{},
		FirstSequence: d.nextSequence, EventCount: len(changes.Events), Events: events.EncodeEvents(d.nextSequence, changes.Events),
	}
	for _, changed := range changes.Items {
		w.Items[changed.Index] = changed.Item
	}
	if state.Status.Ended() {
		w.End = &store.End{Response: d.fold.Response(), Rule: string(d.fold.Verdict().Rule)}
	} else if state.Attempt != before.Attempt || state.Running != before.Running {
		w.Attempt = &store.Attempt{Number: state.Attempt, Running: state.Running, Dequeued: state.Status != before.Status}
	}
	d.nextDelta, d.nextSequence = d.nextDelta+len(deltas), d.nextSequence+w.EventCount
	return w
}

// put stores a response with one log row for each delta, and returns its id.
func (s *shelf) put(t testing.TB, request events.Request, deltas ...events.Delta) string {
	t.Helper()
	d, err := s.accept(request, time.Now())
	require.NoError(t, err)
	for _, delta := range deltas {
		require.NoError(t, s.Commit(t.Context(), []store.Write{d.write(delta)}))
	}
	return d.id
}

func (s *shelf) seal(t testing.TB) {
	t.Helper()
	partitions := make([]int, store.Partitions)
	for i := range partitions {
		partitions[i] = i
	}
	for {
		// An error is a log that a test has damaged, which Seal leaves hot.
		sealed, _ := s.Seal(t.Context(), partitions, 500)
		if sealed == 0 {
			return
		}
	}
}

func (s *shelf) explain(t testing.TB, id string) *audit.Report {
	t.Helper()
	report, err := audit.Explain(t.Context(), s.Store, "default", id)
	require.NoError(t, err)
	return report
}

func (s *shelf) rebuild(t testing.TB, id string) audit.RebuildSummary {
	t.Helper()
	sweep := audit.Sweep{Store: s.Store, Filter: store.Filter{IDs: []string{id}}}
	summary, err := audit.Rebuild{Sweep: sweep}.Run(t.Context(), func(audit.Repair) {})
	require.NoError(t, err)
	return summary
}

func start(attempt int) events.Delta {
	return events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: attempt, Worker: "w", Model: events.Model{Engine: "scripted"}}}
}

func say(text string) events.Delta { return events.Delta{Kind: events.KindText, Text: text} }

func call(arguments string) events.Delta {
	return events.Delta{Kind: events.KindCall, Call: &events.CallHead{Name: "tide"}, Text: arguments}
}

func finish(reason string) events.Delta { return events.Delta{Kind: events.KindFinish, Text: reason} }

func closed(how string) events.Delta { return events.Delta{Kind: events.KindClose, Text: how} }

func used(tokens int) events.Delta {
	return events.Delta{Kind: events.KindUsage, Usage: &events.Usage{OutputTokens: tokens}}
}

var (
	done = closed(events.CloseDone)
	// cutCall is a whole message, and then a call that the token limit cuts.
	cutCall = []events.Delta{start(1), say("Checking\x00"), say(" now."), call(`{"port": "Bre`), finish("length"), done}
)
