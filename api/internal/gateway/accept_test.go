package gateway_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/foldversion"
	"respool/internal/testkit"
	"respool/store"
)

func TestAcceptStoresEventZeroAndQueuesAJob(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, err := f.Bus.EnsureQueue(t.Context(), 1)
	require.NoError(t, err)
	accepted := f.acceptPrepared(f.prepare(`"input":"hi","background":true`), false, nil)
	require.Equal(t, events.Queued, accepted.Initial.Status)

	stored, err := f.Store.Events(t.Context(), accepted.ID, 0)
	require.NoError(t, err)
	require.Len(t, stored, 1)
	created, err := stored[0].Payload()
	require.NoError(t, err)
	require.Equal(t, events.ResponseCreated, created.Type)
	require.JSONEq(t, string(events.JSON(accepted.Initial)), string(events.JSON(created.Response)))
	// No projector is up, and the next one may be of any release.
	require.Equal(t, foldversion.First, testkit.Query[int](t, f.databaseURL, `SELECT fold_version FROM responses`))

	read, err := accepted.Reader.Next(t.Context(), time.After(0))
	require.NoError(t, err)
	require.Equal(t, stored, read)

	var jobs []events.Job
	puller := f.Bus.Puller(bus.Lane{Model: model, Background: true})
	testkit.Until(t, "the job is delivered", func() bool {
		require.NoError(t, puller.Pull(t.Context(), 1, func(d *bus.Delivery) { jobs = append(jobs, d.Job) }))
		return len(jobs) > 0
	})
	want := events.Job{ResponseID: accepted.ID, Attempt: 1, Partition: store.PartitionOf(accepted.ID), Model: model, Background: true}
	require.Equal(t, []events.Job{want}, jobs)
}

func TestAcceptGoesOnWithoutItsClientButNotWithoutNATS(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	prepared := f.prepare(`"input":"hi"`)
	gone, cancel := context.WithCancel(t.Context())
	cancel()
	accepted, err := f.Accept(gone, prepared, false, nil)
	require.NoError(t, err)
	accepted.Reader.Close()
	require.Equal(t, 1, f.storedResponses())

	f.Bus.Close()
	_, err = f.Accept(t.Context(), prepared, false, nil)
	require.ErrorContains(t, err, "NATS")
	require.Equal(t, 1, f.storedResponses())
}

func TestAResponseOutlivesItsClientOnlyIfThatCanComeBack(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const backstop = 10 * time.Second
	for name, c := range map[string]struct {
		fields           string
		resumable, keyed bool
		resumeGrace      time.Duration
		wantCancel       bool
		wantGrace        time.Duration
	}{
		"in the background":      {fields: `,"background":true`},
		"a stored stream":        {resumable: true, resumeGrace: time.Minute, wantGrace: time.Minute},
		"an unstored stream":     {fields: `,"store":false`, resumable: true, resumeGrace: time.Minute, wantCancel: true, wantGrace: backstop},
		"no stream":              {resumeGrace: time.Minute, wantCancel: true, wantGrace: backstop},
		"unstored, with a key":   {fields: `,"store":false`, keyed: true, resumeGrace: time.Minute, wantGrace: time.Minute},
		"no grace is configured": {resumable: true, keyed: true, wantCancel: true, wantGrace: backstop},
		"a tiny grace":           {resumable: true, resumeGrace: time.Microsecond, wantGrace: time.Millisecond},
	} {
		f.ResumeGrace = c.resumeGrace
		var key *store.IdempotencyKey
		if c.keyed {
			key = newKey(name, "body")
		}
		accepted := f.acceptPrepared(f.prepare(`"input":"hi"`+c.fields), c.resumable, key)
		require.Equal(t, c.wantCancel, accepted.CancelOnDisconnect, name)
		grace := testkit.Query[int64](t, f.databaseURL, `SELECT grace_ms FROM live WHERE response_id = $1`, accepted.ID)
		require.Equal(t, c.wantGrace.Milliseconds(), grace, name)
	}
}

func TestOnlyItsTenantCanCancelAResponse(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	id := f.accept(`"input":"hi"`)
	ordered := func() string { return testkit.Query[string](t, f.databaseURL, `SELECT coalesce(cancel, '') FROM live`) }
	require.NoError(t, f.Cancel(t.Context(), "stranger", id, events.CancelRequested))
	require.Empty(t, ordered())
	require.NoError(t, f.Cancel(t.Context(), f.tenant, id, events.CancelRequested))
	require.Equal(t, events.CancelRequested, ordered())
}

func newKey(key, body string) *store.IdempotencyKey {
	return &store.IdempotencyKey{Key: []byte(key), Body: []byte(body)}
}

func TestAnIdempotencyKeyMakesOneResponse(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	key := newKey("key", "body")
	repeat, err := f.Repeat(t.Context(), f.tenant, key)
	require.NoError(t, err)
	require.Nil(t, repeat)

	first := f.acceptPrepared(f.prepare(`"input":"hi"`), false, key)
	replica := f.replica()
	_, err = replica.Accept(t.Context(), f.prepare(`"input":"hi"`), false, key)
	require.Error(t, err)
	require.Equal(t, 1, f.storedResponses())

	f.finish(first.ID, "stop", say("hello"))
	repeat, err = replica.Repeat(t.Context(), f.tenant, key)
	require.NoError(t, err)
	defer repeat.Reader.Close()
	require.Equal(t, first.ID, repeat.ID)
	require.Nil(t, repeat.Initial)
	log, err := repeat.Reader.Next(t.Context(), nil)
	require.NoError(t, err)
	response, err := testkit.CheckLog(log)
	require.NoError(t, err)
	require.Equal(t, []string{"hello"}, texts(response.Output))
}

func TestARepeatIsRefusedWithAnotherBodyOrAfterADelete(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	first := f.acceptPrepared(f.prepare(`"input":"hi"`), false, newKey("key", "body"))
	_, err := f.Repeat(t.Context(), f.tenant, newKey("key", "another body"))
	require.Equal(t, "idempotency_key_reused", requireProblem(t, err, http.StatusUnprocessableEntity).Code)

	require.NoError(t, f.Store.SoftDelete(t.Context(), f.tenant, first.ID))
	_, err = f.Repeat(t.Context(), f.tenant, newKey("key", "body"))
	require.Equal(t, first.ID, requireProblem(t, err, http.StatusGone).ResponseID)
}
