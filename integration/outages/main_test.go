// Package outages tests the built binary on Postgres and NATS as operators run them: with failovers, poolers and restrictions.
package outages

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	streamed   = `"stream":true`
	background = `"background":true`
)

// newEngine answers at once, unless the input starts with "wait". Then it stops after one word until the gate opens.
func newEngine(t *testing.T, gate <-chan struct{}) *testkit.Engine {
	return testkit.NewEngine(t, "scripted", func(call *testkit.Call) {
		call.Say("one ")
		if !strings.HasPrefix(call.Last("user"), "wait") || call.Await(gate) {
			call.Say("two")
			call.Finish("stop", 2)
		}
	})
}

func create(p *rig.Process) rig.Reply { return p.Do(http.MethodPost, "/v1/responses", rig.Ask("hi")) }

// awaitService wants several successes in a row, since until the next probe old connections may be in use beside new ones.
func awaitService(t *testing.T, p *rig.Process) {
	t.Helper()
	p.AwaitReady()
	inARow := 0
	testkit.Until(t, "five creates in a row complete", func() bool {
		var response events.Response
		reply := create(p)
		inARow++
		if reply.Status != http.StatusOK || json.Unmarshal(reply.Body, &response) != nil || response.Status != events.Completed {
			inARow = 0
		}
		return inARow == 5
	})
}

func parseURL(t *testing.T, text string) *url.URL {
	address, err := url.Parse(text)
	require.NoError(t, err)
	return address
}

func databaseOf(t *testing.T, databaseURL string) string {
	return strings.TrimPrefix(parseURL(t, databaseURL).Path, "/")
}

// endSessionsSQL has the same effect on respool's connections as a restart of Postgres.
const endSessionsSQL = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE datname = current_database() AND pid <> pg_backend_pid()`

// setReadOnly changes the default of the database's new sessions.
func setReadOnly(t *testing.T, databaseURL, value string) {
	testkit.Exec(t, databaseURL,
		`BEGIN READ WRITE; ALTER DATABASE `+databaseOf(t, databaseURL)+` SET default_transaction_read_only = `+value+`; COMMIT`)
}

// requireRecoveryFromReadOnly takes a URL that goes straight to the process's database.
func requireRecoveryFromReadOnly(t *testing.T, p *rig.Process, databaseURL string) {
	stored := p.Create(rig.Ask("hi"))
	setReadOnly(t, databaseURL, "on")
	testkit.Exec(t, databaseURL, endSessionsSQL)
	testkit.Until(t, "the cause is named", func() bool { return strings.Contains(create(p).Fault().Message, "read-only") })
	readiness := p.Do(http.MethodGet, "/readyz", "")
	require.Equal(t, http.StatusServiceUnavailable, readiness.Status)
	require.Equal(t, http.StatusOK, p.Do(http.MethodGet, "/healthz", "").Status)
	testkit.Until(t, "reads work", func() bool { return p.Do(http.MethodGet, "/v1/responses/"+stored.ID, "").Status == http.StatusOK })

	setReadOnly(t, databaseURL, "off")
	awaitService(t, p)
}

// requireGuard checks that a serve with its own NATS is refused after Postgres has dropped every session, and that a restart is not.
func requireGuard(t *testing.T, databaseURL, directURL string) {
	args := []string{"serve", "--database-url", databaseURL, "--engine", newEngine(t, nil).URL}
	first := rig.Start(t, args...)
	testkit.Exec(t, directURL, endSessionsSQL)
	awaitService(t, first)
	second := rig.Launch(t, nil, args...)
	testkit.Until(t, "the second serve exits", second.Exited)
	require.Contains(t, second.Log(), "another respool is using this database")

	first.Kill()
	first.Relaunch()
	awaitService(t, first)
}

// requireCommitMode checks the setting under which responses are accepted and ended.
func requireCommitMode(t *testing.T, p *rig.Process, databaseURL, want string) {
	testkit.Exec(t, databaseURL, `
		CREATE TABLE seen (settings text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO seen VALUES (concat_ws(' ', current_setting('synchronous_commit'), current_setting('enable_seqscan')));
			RETURN NULL;
		END $$;
		CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON responses INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`)
	p.Create(rig.Ask("hi"))
	require.Equal(t, []string{want + " off"}, testkit.Query[[]string](t, databaseURL, `SELECT array_agg(DISTINCT settings) FROM seen`))
}
