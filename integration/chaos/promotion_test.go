package chaos

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
)

// startReplica starts a copy of the server, and returns once every commit waits for it.
func (p *postgres) startReplica() *postgres {
	replica := newPostgres(p.t)
	home := filepath.Join(replica.dir, "postgres")
	require.NoError(p.t, os.Mkdir(home, 0o700))
	password, err := os.ReadFile(filepath.Join(p.dir, "postgres", "password"))
	require.NoError(p.t, err)
	require.NoError(p.t, os.WriteFile(filepath.Join(home, "password"), password, 0o600))

	programs := testkit.Query[string](p.t, p.url, `SELECT setting FROM pg_config WHERE name = 'BINDIR'`)
	output, err := exec.CommandContext(p.t.Context(), filepath.Join(programs, "pg_basebackup"),
		"--dbname", p.url, "--pgdata", filepath.Join(home, "data"), "--checkpoint", "fast", "--no-sync").CombinedOutput()
	require.NoError(p.t, err, "%s", output)

	// The replica's account cannot open the primary's socket, so it goes through a proxy.
	via := newProxy(p.t, "unix", p.socket())
	settings := fmt.Sprintf("primary_conninfo = '%s'\n", p.urlThrough(via))
	require.NoError(p.t, os.WriteFile(filepath.Join(home, "data", "postgresql.auto.conf"), []byte(settings), 0o600))
	require.NoError(p.t, os.WriteFile(filepath.Join(home, "data", "standby.signal"), nil, 0o600))
	replica.start()

	testkit.Exec(p.t, p.url, `ALTER SYSTEM SET synchronous_standby_names = '*'`)
	testkit.Exec(p.t, p.url, `SELECT pg_reload_conf()`)
	testkit.Until(p.t, "the replica is synchronous", func() bool {
		return testkit.Query[bool](p.t, p.url, `SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')`)
	})
	// This commit returns once the replica has all that was committed without it.
	testkit.Exec(p.t, p.url, `UPDATE write_probe SET written_at = now()`)
	return replica
}

// promoteReplica silences every link to the primary, and promotes a replica behind each process's other host.
func promoteReplica(f *fleet, _ *member, _ *rand.Rand) func() {
	replica := f.postgres.startReplica()
	for _, m := range f.members {
		if m.toPostgres != nil {
			m.toPostgres[0].silence()
		}
	}
	require.True(f.t, testkit.Query[bool](f.t, replica.url, `SELECT pg_promote()`))
	// A server that is stopping waits for each client that has connected and sent nothing, as one behind a silent link has.
	testkit.Exec(f.t, f.postgres.url, `ALTER SYSTEM SET authentication_timeout = '1s'`)
	testkit.Exec(f.t, f.postgres.url, `SELECT pg_reload_conf()`)
	f.postgres.stop()
	f.postgres = replica
	for _, m := range f.members {
		if m.toPostgres != nil {
			slices.Reverse(m.toPostgres)
			m.toPostgres[0].retarget(replica.socket())
			m.toPostgres[0].speak()
		}
	}
	return func() {}
}
