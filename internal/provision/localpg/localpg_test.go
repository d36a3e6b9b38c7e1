package localpg

import (
	"context"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

const waitTimeout = 30 * time.Second

func start(t *testing.T, dir string) *Server {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s, err := Start(ctx, Config{Dir: dir})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	return s
}

func tryQuery(url, sql string, args ...any) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), waitTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, sql, args...)
	values, err := pgx.CollectRows(rows, pgx.RowTo[string])
	return strings.Join(values, ","), err
}

func query(t *testing.T, url, sql string) string {
	t.Helper()
	value, err := tryQuery(url, sql)
	require.NoError(t, err)
	return value
}

func remember(t *testing.T, url string) {
	t.Helper()
	query(t, url, "create table kept as select 'précieux' as word")
}

func requireRemembered(t *testing.T, url string) {
	t.Helper()
	require.Equal(t, "précieux", query(t, url, "select word from kept"))
}

func clusterFile(dir, name string) string { return filepath.Join(dir, "postgres", "data", name) }

func postmasterPID(t *testing.T, dir string) int {
	t.Helper()
	text, err := os.ReadFile(clusterFile(dir, "postmaster.pid"))
	require.NoError(t, err)
	first, _, _ := strings.Cut(string(text), "\n")
	pid, err := strconv.Atoi(first)
	require.NoError(t, err)
	return pid
}

func processes(t *testing.T, dir string) []int {
	t.Helper()
	f, err := os.Open(clusterFile(dir, ""))
	require.NoError(t, err)
	defer f.Close()
	title, err := titleOf(f)
	require.NoError(t, err)
	return titled(title)
}

func TestLifecycle(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "new", "folder")
	_, err := URLOf(dir)
	require.ErrorContains(t, err, "no running PostgreSQL")

	s := start(t, dir)
	remember(t, s.URL())
	for setting, want := range map[string]string{
		"server_encoding": "UTF8", "is_superuser": "on", "fsync": "on", "listen_addresses": "",
	} {
		require.Equal(t, want, query(t, s.URL(), "show "+setting), setting)
	}

	_, err = Start(t.Context(), Config{Dir: dir})
	require.ErrorIs(t, err, ErrInUse)
	require.ErrorContains(t, err, dir)
	found, err := URLOf(dir)
	require.NoError(t, err)
	requireRemembered(t, found)

	group, err := syscall.Getpgid(postmasterPID(t, dir))
	require.NoError(t, err)
	require.NotEqual(t, syscall.Getpgrp(), group, "Ctrl-C would reach Postgres")

	idle, err := pgx.Connect(t.Context(), s.URL())
	require.NoError(t, err)
	defer idle.Close(t.Context())
	require.NotEmpty(t, processes(t, dir))
	require.NoError(t, s.Stop())
	require.Empty(t, processes(t, dir))
	cmd := exec.Command(s.bin.path("pg_controldata"), s.home.cluster())
	cmd.Env = []string{"LC_ALL=C"}
	control, err := cmd.Output()
	require.NoError(t, err)
	require.Regexp(t, `cluster state: +shut down\n`, string(control))
	_, err = URLOf(dir)
	require.ErrorContains(t, err, "no running PostgreSQL")

	requireRemembered(t, start(t, dir).URL())
}

func TestClosedToOthers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := start(t, dir)

	for path, want := range map[string]os.FileMode{string(s.home): 0o700, s.home.passwordFile(): 0o600} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		require.Equal(t, want, info.Mode().Perm(), path)
		require.EqualValues(t, os.Geteuid(), ownerOf(path), path)
	}
	wrong, err := url.Parse(s.URL())
	require.NoError(t, err)
	wrong.User = url.UserPassword(role, "wrong")
	_, err = tryQuery(wrong.String(), "select 'in'")
	require.ErrorContains(t, err, "password authentication failed")

	if os.Geteuid() == 0 {
		uid := ownerOf(s.home.cluster())
		require.NotZero(t, uid)
		sibling := account{dropTo: &syscall.Credential{Uid: uid, Gid: uid}}
		for _, path := range []string{s.home.cluster(), "/proc/" + strconv.Itoa(postmasterPID(t, dir)) + "/cwd/"} {
			out, err := sibling.command(t.Context(), "/bin/ls", path).CombinedOutput()
			require.Error(t, err)
			require.Contains(t, string(out), "Permission denied")
		}
	}
}

func TestAwkwardSurroundings(t *testing.T) {
	parent := t.TempDir()
	require.NoError(t, os.Chmod(parent, 0o700))
	t.Chdir(parent)
	for name, value := range map[string]string{
		"LANG": "xx_YY.bogus", "LC_ALL": "xx_YY.bogus", "TZ": "Nowhere/Land", "TMPDIR": filepath.Join(parent, strings.Repeat("t", 100)),
		"PGDATA": parent, "PGHOST": parent, "PGPORT": "1", "PGUSER": "x", "PGPASSWORD": "x", "PGDATABASE": "x",
		"PGSSLMODE": "require", "PGSSLROOTCERT": "system", "PGSSLNEGOTIATION": "direct", "PGCLIENTENCODING": "LATIN1",
		"PGOPTIONS": "-c default_transaction_read_only=on", "PGTZ": "Nowhere/Land", "PGSERVICE": "x",
		"PGTARGETSESSIONATTRS": "standby", "PGCHANNELBINDING": "require", "PGREQUIREAUTH": "gss",
		"PGSSLCERTMODE": "require", "PGCONNECT_TIMEOUT": "soon", "PGMINPROTOCOLVERSION": "3.2", "PGMAXPROTOCOLVERSION": "3.2",
	} {
		t.Setenv(name, value)
	}
	defer syscall.Umask(syscall.Umask(0o077))

	dir := filepath.Join(`it's a "données" $HOME, \ [x] %41+`, strings.Repeat("long", 40))
	s := start(t, dir)
	remember(t, s.URL())
	found, err := URLOf(dir)
	require.NoError(t, err)
	requireRemembered(t, found)
	link := s.home.socketDir()
	require.NoError(t, s.Stop())
	require.NoDirExists(t, filepath.Dir(link))

	// A path that is short enough goes into the URL as it is.
	short, err := os.MkdirTemp("/tmp", "é '&+%")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(short)) })
	require.NoError(t, exec.Command("cp", "-R", filepath.Join(dir, "postgres"), short).Run())
	s = start(t, short)
	require.Nil(t, s.link)
	requireRemembered(t, s.URL())

	info, err := os.Stat(parent)
	require.NoError(t, err)
	require.EqualValues(t, 0o700, info.Mode().Perm())
}

func TestDamageIsReportedAndKept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	debris := filepath.Join(dir, "postgres", stagingPrefix+"1", "data")
	require.NoError(t, os.MkdirAll(debris, 0o700))
	require.NoError(t, os.MkdirAll(clusterFile(dir, ""), 0o700))
	s := start(t, dir)
	require.NoDirExists(t, debris)
	remember(t, s.URL())
	require.NoError(t, s.Stop())

	for _, c := range []struct{ file, content, want string }{
		{"PG_VERSION", "", "no usable PG_VERSION"},
		{"PG_VERSION", "fifteen", "no usable PG_VERSION"},
		{"postgresql.conf", "no_such_setting = 1", `unrecognized configuration parameter "no_such_setting"`},
		{"../password", "", "read the cluster's password"},
		{"../password", "wrong", "password authentication failed"},
	} {
		path := clusterFile(dir, c.file)
		require.NoError(t, os.Rename(path, path+".good"))
		if c.content != "" {
			require.NoError(t, os.WriteFile(path, []byte(c.content), 0o600))
			require.NoError(t, os.Chown(path, int(ownerOf(path+".good")), -1))
		}
		_, err := Start(t.Context(), Config{Dir: dir})
		require.ErrorContains(t, err, c.want)
		require.Empty(t, processes(t, dir))
		require.NoError(t, os.Rename(path+".good", path))
	}
	requireRemembered(t, start(t, dir).URL())
}

func TestCancelledStartLeavesNoCluster(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error, 1)
	go func() {
		_, err := Start(ctx, Config{Dir: dir})
		result <- err
	}()
	require.Eventually(t, func() bool {
		found, _ := filepath.Glob(filepath.Join(dir, "postgres", stagingPrefix+"*", "data", "PG_VERSION"))
		return len(found) > 0
	}, waitTimeout, time.Millisecond)
	cancel()
	require.ErrorIs(t, <-result, context.Canceled)
	require.NoDirExists(t, clusterFile(dir, ""))
	require.Equal(t, "up", query(t, start(t, dir).URL(), "select 'up'"))
}
