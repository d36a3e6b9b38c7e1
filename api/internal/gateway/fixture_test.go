package gateway_test

import (
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/api/internal/gateway"
	"respool/api/internal/responses"
	"respool/events"
	"respool/internal/testkit"
	"respool/projector/fold"
	"respool/replay"
	"respool/store"
)

func TestMain(m *testing.M) { os.Exit(testkit.Run(m)) }

const (
	model       = "m"
	resumeGrace = time.Minute
)

// A fixture calls a gateway as one tenant. No worker or projector runs: the test
// ends a response itself, with finish.
type fixture struct {
	*gateway.Gateway
	t           *testing.T
	tenant      string
	databaseURL string
	namespace   string
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	s, url := testkit.Store(t)
	f := fixture{Gateway: &gateway.Gateway{Store: s}, t: t, tenant: "acme", databaseURL: url, namespace: testkit.Name()}
	f.announce(events.Model{Name: model})
	return f.replica()
}

// replica returns a fixture with another gateway, which shares only Postgres and NATS with this one.
func (f fixture) replica() fixture {
	b := testkit.Bus(f.t, f.namespace)
	hub := replay.NewHub(f.Store, b, slog.New(slog.DiscardHandler))
	f.Gateway = &gateway.Gateway{Store: f.Store, Bus: b, Hub: hub, ResumeGrace: resumeGrace, MaxQueue: 3}
	return f
}

// stranger returns the same gateway, as another tenant sees it.
func (f fixture) stranger() fixture {
	f.tenant = "stranger"
	return f
}

func (f fixture) announce(m events.Model) {
	f.t.Helper()
	f.remember(events.Announcement{Worker: "w", Models: []events.Model{m}})
}

func (f fixture) remember(a events.Announcement) {
	f.t.Helper()
	require.NoError(f.t, f.Store.RememberWorker(f.t.Context(), &a))
}

func (f fixture) setTenant(change store.TenantChange) {
	f.t.Helper()
	_, err := f.Store.SetTenant(f.t.Context(), f.tenant, change)
	require.NoError(f.t, err)
}

// tryPrepare prepares a Responses request with these JSON fields. The model is "m" unless they name another.
func (f fixture) tryPrepare(fields string) (*gateway.Prepared, error) {
	f.t.Helper()
	call, err := responses.Dialect().Parse([]byte(`{"model":"` + model + `",` + fields + `}`))
	require.NoError(f.t, err)
	call.Request.Store = call.Store == nil || *call.Store
	return f.Prepare(f.t.Context(), f.tenant, call)
}

func (f fixture) prepare(fields string) *gateway.Prepared {
	f.t.Helper()
	prepared, err := f.tryPrepare(fields)
	require.NoError(f.t, err)
	return prepared
}

// prompt returns the text of each item that the engine would be given.
func (f fixture) prompt(fields string) []string {
	f.t.Helper()
	return texts(f.prepare(fields).Prompt.Items)
}

// refusal returns why Prepare refuses a request.
func (f fixture) refusal(fields string, status int) events.Problem {
	f.t.Helper()
	_, err := f.tryPrepare(fields)
	return requireProblem(f.t, err, status)
}

func (f fixture) acceptPrepared(p *gateway.Prepared, resumable bool, key *store.IdempotencyKey) *gateway.Accepted {
	f.t.Helper()
	accepted, err := f.Accept(f.t.Context(), p, resumable, key)
	require.NoError(f.t, err)
	f.t.Cleanup(accepted.Reader.Close)
	return accepted
}

// accept stores a request, and returns the id of its queued response.
func (f fixture) accept(fields string) string {
	f.t.Helper()
	return f.acceptPrepared(f.prepare(fields), false, nil).ID
}

// finish does the projector's work: it folds an engine's deltas, and commits the response's end.
func (f fixture) finish(id, finishReason string, deltas ...events.Delta) *events.Response {
	f.t.Helper()
	ctx := f.t.Context()
	stored, err := f.Store.LoadLive(ctx, []string{id}, 0)
	require.NoError(f.t, err)
	live := stored[0]
	folded, err := fold.NewVersion(live.FoldVersion, id, live.CreatedAt.Unix(), &live.Request)
	require.NoError(f.t, err)
	folded.Take() // event 0 is stored already

	all := []events.Delta{{Kind: events.KindStart, Start: &events.Start{Attempt: 1, Final: true}}}
	all = append(all, deltas...)
	all = append(all, events.Delta{Kind: events.KindFinish, Text: finishReason}, events.Delta{Kind: events.KindClose, Text: events.CloseDone})
	for i := range all {
		folded.Apply(&all[i])
	}
	log := folded.Take().Events
	write := store.Write{
		ID: id, Deltas: all, FirstSequence: 1, EventCount: len(log), Events: events.EncodeEvents(1, log),
		End: &store.End{Response: folded.Response()},
	}
	leases, err := f.Store.RenewLeasesUpTo(ctx, "projector", time.Hour, fold.Newest)
	require.NoError(f.t, err)
	for _, lease := range leases {
		if lease.Partition == live.Partition {
			write.Lease = lease
		}
	}
	require.NoError(f.t, f.Store.Commit(ctx, []store.Write{write}))
	return write.End.Response
}

// exchange accepts a request, and completes it with an answer.
func (f fixture) exchange(fields, answer string) *events.Response {
	f.t.Helper()
	return f.finish(f.accept(fields), "stop", say(answer))
}

func (f fixture) storedResponses() int {
	return testkit.Query[int](f.t, f.databaseURL, `SELECT count(*) FROM responses`)
}

func say(text string) events.Delta { return events.Delta{Kind: events.KindText, Text: text} }

func texts(items []events.Item) []string {
	list := make([]string, len(items))
	for i, item := range items {
		list[i] = item.Text()
	}
	return list
}

func requireProblem(t *testing.T, err error, status int) events.Problem {
	t.Helper()
	var problem *events.Problem
	require.ErrorAs(t, err, &problem)
	require.Equal(t, status, problem.Status, problem.Message)
	return *problem
}
