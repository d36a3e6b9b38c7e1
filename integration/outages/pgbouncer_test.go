//go:build pgbouncer

package outages

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/provision/child"
	"respool/internal/testkit"
)

// startPgBouncer puts a PgBouncer with default settings in front of a database, and returns the URL that respool needs for its mode.
func startPgBouncer(t *testing.T, databaseURL, mode string) string {
	program, err := exec.LookPath("pgbouncer")
	require.NoError(t, err, "this test needs PgBouncer on PATH; Debian's package puts it in /usr/sbin")
	// The account that PgBouncer runs as may not be able to open Postgres's socket.
	_, serverPort, _ := net.SplitHostPort(linkToPostgres(t, databaseURL).address)
	address := rig.FreeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	login := parseURL(t, databaseURL).User
	password, _ := login.Password()
	config := fmt.Sprintf("[databases]\n* = host=127.0.0.1 port=%s user=%s password='%s'\n"+
		"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\nunix_socket_dir =\nauth_type = any\npool_mode = %s\n",
		serverPort, login.Username(), password, port, mode)
	if os.Geteuid() == 0 {
		config += "user = nobody\n"
	}
	path := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	running, err := child.Start(exec.Command(program, path), syscall.SIGKILL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = running.Stop(syscall.SIGKILL, testkit.WaitTimeout) })
	testkit.Until(t, "PgBouncer listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	if mode == "transaction" {
		return through(t, databaseURL, address) + "&default_query_exec_mode=exec"
	}
	return through(t, databaseURL, address)
}

func inBothModes(t *testing.T, test func(t *testing.T, pooled, direct string)) {
	t.Parallel()
	for _, mode := range []string{"session", "transaction"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			direct := testkit.Database(t)
			test(t, startPgBouncer(t, direct, mode), direct)
		})
	}
}

func TestPgBouncerCarriesAFleetThatMigratesAtOnce(t *testing.T) {
	inBothModes(t, func(t *testing.T, pooled, direct string) {
		testkit.Exec(t, direct, `ALTER DATABASE `+databaseOf(t, direct)+` SET synchronous_commit = off`)
		fleet := rig.NewFleet(t)
		fleet.DatabaseURL = pooled
		var all []*rig.Process
		for _, role := range []string{"api", "api", "projector"} {
			all = append(all, rig.Launch(t, nil, fleet.Args(role)...))
		}
		for _, p := range all {
			p.AwaitReady()
		}
		fleet.Start("worker", "--engine", newEngine(t, nil).URL)
		awaitService(t, all[0])
		awaitService(t, all[1])

		var clients sync.WaitGroup
		for i := range 24 {
			clients.Go(func() {
				p := all[i%2]
				conversation := rig.OK[struct{ ID string }](p.Client, http.MethodPost, "/v1/conversations", `{}`).ID
				first := p.Stream(rig.Ask("hi", streamed, `"metadata":{"a":"b"}`)).End()
				assert.Equal(t, events.Completed, p.Create(rig.Ask("hi", fmt.Sprintf(`"previous_response_id":%q`, first.ID))).Status)
				assert.Equal(t, events.Completed, p.Create(rig.Ask("hi", fmt.Sprintf(`"conversation":%q`, conversation))).Status)
				assert.Equal(t, http.StatusOK, p.Do(http.MethodGet, "/v1/responses?limit=2", "").Status)
				assert.Equal(t, http.StatusOK, p.Do(http.MethodGet, "/v1/responses/"+first.ID+"/audit", "").Status)
				assert.Equal(t, http.StatusOK, p.Do(http.MethodDelete, "/v1/responses/"+first.ID, "").Status)
			})
		}
		clients.Wait()
		testkit.Until(t, "no session keeps a snapshot, which would delay vacuum", func() bool {
			return testkit.Query[bool](t, direct, `SELECT count(*) > 0 AND count(backend_xmin) = 0
				FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'`)
		})
		requireCommitMode(t, all[0], direct, "on")
		require.Equal(t, "on", testkit.Query[string](t, through(t, pooled, parseURL(t, pooled).Host)+"&default_query_exec_mode=exec",
			`SHOW enable_seqscan`), "no setting passes to the pooler's other clients")
	})
}

func TestPgBouncerKeepsTheGuardAgainstTwoBuses(t *testing.T) { inBothModes(t, requireGuard) }

func TestPgBouncerRecoversFromAReadOnlySpell(t *testing.T) {
	inBothModes(t, func(t *testing.T, pooled, direct string) {
		requireRecoveryFromReadOnly(t, rig.Start(t, "serve", "--database-url", pooled, "--engine", newEngine(t, nil).URL), direct)
	})
}
