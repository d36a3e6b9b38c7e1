package outages

import (
	"fmt"
	"net/http"
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestServiceReturnsAfterAReadOnlySpell(t *testing.T) {
	t.Parallel()
	fleet := rig.NewFleet(t)
	requireRecoveryFromReadOnly(t, fleet.Start("serve", "--engine", newEngine(t, nil).URL), fleet.DatabaseURL)
}

func TestAStreamOutlivesAPrimaryThatGoesSilent(t *testing.T) {
	t.Parallel()
	direct, gate := testkit.Database(t), make(chan struct{})
	old, next := linkToPostgres(t, direct), linkToPostgres(t, direct)
	url := through(t, direct, old.address, next.address) + "&target_session_attrs=read-write"
	// With its own NATS it needs the exclusive lock back, which its silent session still has.
	p := rig.Start(t, "serve", "--database-url", url, "--engine", newEngine(t, gate).URL)
	stream := p.Stream(rig.Ask("wait", streamed)).Until(events.TextDelta)

	old.silent.Store(true)
	close(gate)
	require.Equal(t, events.Completed, stream.End().Status)
	awaitService(t, p)
	second := rig.Launch(t, nil, "serve", "--database-url", direct, "--engine", newEngine(t, nil).URL)
	testkit.Until(t, "the second serve exits", second.Exited)
	require.False(t, p.Exited())
}

func TestTheGuardAgainstTwoBusesOutlivesItsSession(t *testing.T) {
	t.Parallel()
	url := testkit.Database(t)
	requireGuard(t, url, url)
}

func TestAServeWhoseLockWasTakenWhileItWasFrozenStops(t *testing.T) {
	t.Parallel()
	url := testkit.Database(t)
	args := []string{"serve", "--database-url", url, "--engine", newEngine(t, nil).URL}
	first := rig.Start(t, args...)
	first.Signal(syscall.SIGSTOP)
	testkit.Exec(t, url, endSessionsSQL)
	second := rig.Start(t, args...)
	first.Signal(syscall.SIGCONT)
	testkit.Until(t, "the first serve exits", first.Exited)
	require.Contains(t, first.Log(), "another respool is using this database")
	awaitService(t, second)
}

func TestCommitsAreSynchronousAndNeverWeakerThanTheDatabaseAsks(t *testing.T) {
	t.Parallel()
	for byDefault, want := range map[string]string{"off": "on", "remote_apply": "remote_apply"} {
		t.Run(byDefault, func(t *testing.T) {
			t.Parallel()
			fleet := rig.NewFleet(t)
			testkit.Exec(t, fleet.DatabaseURL, `ALTER DATABASE `+databaseOf(t, fleet.DatabaseURL)+` SET synchronous_commit = `+byDefault)
			requireCommitMode(t, fleet.Start("serve", "--engine", newEngine(t, nil).URL), fleet.DatabaseURL, want)
		})
	}
}

func TestAnErrorNamesItsCauseInEveryDialect(t *testing.T) {
	t.Parallel()
	fleet := rig.NewFleet(t)
	p := fleet.Start("serve", "--engine", newEngine(t, nil).URL)
	model := p.Create(rig.Ask("hi")).Model
	chat := fmt.Sprintf(`{"model":%q,"max_tokens":9,"messages":[{"role":"user","content":"hi"}]}`, model)
	for _, c := range []struct {
		code, cause string
		status      int
	}{
		{"too_many_connections", "too many connections", http.StatusServiceUnavailable},
		{"query_canceled", "timed out", http.StatusServiceUnavailable},
		{"undefined_column", "internal error", http.StatusInternalServerError},
		{"disk_full", "is full", http.StatusServiceUnavailable},
	} {
		testkit.Exec(t, fleet.DatabaseURL, `
			CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE `+c.code+`; END $$;
			CREATE OR REPLACE TRIGGER refuse BEFORE INSERT ON responses EXECUTE FUNCTION refuse()`)
		for path, body := range map[string]string{"/v1/responses": rig.Ask("hi"), "/v1/chat/completions": chat, "/v1/messages": chat} {
			reply := p.Do(http.MethodPost, path, body)
			require.Equal(t, c.status, reply.Status, path)
			require.Contains(t, reply.Fault().Message, c.cause, path)
			require.NotContains(t, reply.Fault().Message, "resp_", "a refusal leaves no doubt")
			require.Equal(t, c.status == http.StatusInternalServerError, reply.Header.Get("X-Should-Retry") == "false", path)
		}
	}
	require.Contains(t, string(p.Do(http.MethodGet, "/readyz", "").Body), "is full")
}

func TestACreateWhoseOutcomeIsUnknown(t *testing.T) {
	t.Parallel()
	fleet := rig.NewFleet(t)
	direct := fleet.DatabaseURL
	fleet.Start("projector")
	fleet.Start("worker", "--engine", newEngine(t, nil).URL)
	via := linkToPostgres(t, direct)
	fleet.DatabaseURL = through(t, direct, via.address)
	p := fleet.Start("api")
	awaitService(t, p)

	// Only the accept sends the input to Postgres.
	setTrap := func(marker string) *trap {
		caught := &trap{marker: marker, hangUp: make(chan struct{}), deliver: make(chan struct{})}
		via.trap.Store(caught)
		return caught
	}
	count := func() int { return testkit.Query[int](t, direct, `SELECT count(*) FROM responses`) }
	// landLate returns the id that the 503 names, once that response has been stored.
	landLate := func(t *testing.T, client *rig.Client, body string) string {
		before, caught := count(), setTrap("wait late")
		close(caught.hangUp)
		reply := client.For(t).Do(http.MethodPost, "/v1/responses", body)
		require.Equal(t, http.StatusServiceUnavailable, reply.Status)
		require.Contains(t, reply.Fault().Message, "cannot reach its database")
		close(caught.deliver)
		testkit.Until(t, "the commit lands", func() bool { return count() > before })
		return regexp.MustCompile(`resp_\w+`).FindString(reply.Fault().Message)
	}

	t.Run("succeeds if only the reply was lost", func(t *testing.T) {
		before, caught := count(), setTrap("lost reply")
		close(caught.deliver)
		replies := make(chan rig.Reply, 1)
		go func() { replies <- p.For(t).Do(http.MethodPost, "/v1/responses", rig.Ask("lost reply")) }()
		testkit.Until(t, "the commit lands", func() bool { return count() > before })
		close(caught.hangUp)
		reply := testkit.Receive(t, "the reply", replies)
		require.Equal(t, http.StatusOK, reply.Status)
		require.Contains(t, string(reply.Body), "one two")
	})
	t.Run("is cancelled if it lands late", func(t *testing.T) {
		id := landLate(t, p.Client, rig.Ask("wait late", background))
		require.Equal(t, events.Cancelled, p.For(t).Settled(id).Status)
	})
	t.Run("leaves its conversation unlocked and empty", func(t *testing.T) {
		conversation := rig.OK[struct{ ID string }](p.For(t), http.MethodPost, "/v1/conversations", `{}`).ID
		in := fmt.Sprintf(`"conversation":%q`, conversation)
		id := landLate(t, p.Client, rig.Ask("wait late", background, in))
		require.Equal(t, events.Cancelled, p.For(t).Settled(id).Status)
		require.Equal(t, events.Completed, p.For(t).Create(rig.Ask("again", in)).Status)
		items := p.For(t).Do(http.MethodGet, "/v1/conversations/"+conversation+"/items", "")
		require.Contains(t, string(items.Body), "again")
		require.NotContains(t, string(items.Body), "wait late")
	})
	t.Run("is kept for the repeat of its idempotency key", func(t *testing.T) {
		keyed, body := p.With("Idempotency-Key", "k"), rig.Ask("wait late", background)
		id := landLate(t, keyed, body)
		require.Equal(t, id, keyed.For(t).Create(body).ID)
		p.For(t).Replay(id).Until(events.TextDelta).Close()
		require.Equal(t, events.InProgress, p.For(t).Get(id).Status)
		p.For(t).Do(http.MethodPost, "/v1/responses/"+id+"/cancel", "")
	})
}

func TestACommandNamesAPoolerThatLosesItsStatements(t *testing.T) {
	t.Parallel()
	fleet := rig.NewFleet(t)
	require.Zero(t, fleet.Run("migrate").Code)
	// This is the error of a pooler in transaction mode, which would raise it only now and then.
	testkit.Exec(t, fleet.DatabaseURL, `
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE invalid_sql_statement_name; END $$;
		CREATE TRIGGER refuse BEFORE INSERT ON api_keys EXECUTE FUNCTION refuse();
		CREATE TRIGGER refuse BEFORE UPDATE ON partitions EXECUTE FUNCTION refuse()`)
	const advice = "default_query_exec_mode=exec"
	require.Contains(t, fleet.Run("keys", "create", "--tenant", "a").Stderr, advice)
	p := rig.Launch(t, nil, "serve", "--database-url", fleet.DatabaseURL, "--engine", newEngine(t, nil).URL)
	testkit.Until(t, "the serve exits", p.Exited)
	require.Contains(t, p.Log(), advice)
}
