package localpg

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/provision/child"
)

const ownerVariable = "LOCALPG_TEST_OWNER"

// TestMain lets the test binary be an owner that a test can kill. That owner
// prints its URL, and stops when its input closes.
func TestMain(m *testing.M) {
	dir := os.Getenv(ownerVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	s, err := Start(context.Background(), Config{Dir: dir})
	if err == nil {
		fmt.Println(s.URL())
		_, _ = io.Copy(io.Discard, os.Stdin)
		err = s.Stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func startOwner(t *testing.T, cmd *exec.Cmd, dir string) (url string) {
	t.Helper()
	var stderr child.Tail
	cmd.Env = append(cmd.Environ(), ownerVariable+"="+dir)
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	})
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err, "%s", &stderr)
	return strings.TrimSpace(line)
}

func kill(t *testing.T, owner *exec.Cmd) {
	t.Helper()
	require.NoError(t, owner.Process.Kill())
	require.Error(t, owner.Wait())
}

// busyBackend starts a query that never waits, and so never notices that the
// postmaster has died.
func busyBackend(t *testing.T, url string) int {
	t.Helper()
	go func() { _, _ = tryQuery(url, "do $$ begin loop end loop; end $$") }()
	var pid int
	require.Eventually(t, func() bool {
		found, _ := tryQuery(url, "select pid::text from pg_stat_activity where query like 'do %' and state = 'active'")
		pid, _ = strconv.Atoi(found)
		return pid != 0
	}, waitTimeout, pollInterval)
	return pid
}

func TestPostgresFollowsItsKilledOwner(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "needs,a,link")
	owner := exec.Command(os.Args[0])
	remember(t, startOwner(t, owner, dir))
	_, err := Start(t.Context(), Config{Dir: dir})
	require.ErrorIs(t, err, ErrInUse)
	url, err := URLOf(dir)
	require.NoError(t, err)
	requireRemembered(t, url)
	link := home(filepath.Join(dir, "postgres")).socketDir()

	kill(t, owner)
	require.Eventually(t, func() bool { return len(processes(t, dir)) == 0 }, waitTimeout, pollInterval)
	requireRemembered(t, start(t, dir).URL())
	require.NoDirExists(t, filepath.Dir(link))
}

func TestStartEndsAFrozenOrphanAndNoOtherServer(t *testing.T) {
	t.Parallel()
	dir, otherDir := t.TempDir(), t.TempDir()
	other := start(t, otherDir)
	otherPID := postmasterPID(t, otherDir)
	s := start(t, dir)
	remember(t, s.URL())
	require.NoError(t, s.Stop())

	// This postmaster has no owner with a lock on the folder, and heeds only SIGKILL.
	link, err := linkSocket(s.home)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, link.remove()) })
	s.url, err = s.home.url()
	require.NoError(t, err)
	orphan, err := s.launch(t.Context())
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(orphan.PID(), syscall.SIGSTOP))

	requireRemembered(t, start(t, dir).URL())
	require.Equal(t, "signal: killed", orphan.Status())
	require.Equal(t, otherPID, postmasterPID(t, otherDir))
	require.Equal(t, "up", query(t, other.URL(), "select 'up'"))
}

func TestStartAfterOwnerAndPostmasterAreKilled(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	owner := exec.Command(os.Args[0])
	url := startOwner(t, owner, dir)
	remember(t, url)
	busy := busyBackend(t, url)
	dead := postmasterPID(t, dir)
	require.NoError(t, owner.Process.Signal(syscall.SIGSTOP))
	require.NoError(t, syscall.Kill(dead, syscall.SIGKILL))
	kill(t, owner)
	require.Contains(t, processes(t, dir), busy)

	// The dead postmaster's id now belongs to a bystander of the same account.
	account, err := accountFor(clusterFile(dir, ""))
	require.NoError(t, err)
	bystander, err := child.Start(account.command(t.Context(), "/bin/sleep", "600"), syscall.SIGKILL)
	require.NoError(t, err)
	for _, name := range []string{"postmaster.pid", socketName + ".lock"} {
		text, err := os.ReadFile(clusterFile(dir, name))
		require.NoError(t, err)
		reused := strings.Replace(string(text), strconv.Itoa(dead), strconv.Itoa(bystander.PID()), 1)
		require.NoError(t, os.WriteFile(clusterFile(dir, name), []byte(reused), 0o600))
	}

	requireRemembered(t, start(t, dir).URL())
	require.NotContains(t, processes(t, dir), busy)
	require.EqualError(t, bystander.Stop(syscall.SIGTERM, waitTimeout), "signal: terminated")
}

func TestRestartsADeadPostmasterAndLogsNoUserText(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	var log child.Tail
	s, err := Start(t.Context(), Config{Dir: dir, Log: slog.New(slog.NewTextHandler(&log, nil))})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Stop()) })
	remember(t, s.URL())
	_, err = tryQuery(s.URL(), "select $1::text::int::text", "a secret")
	require.ErrorContains(t, err, "a secret")
	busy := busyBackend(t, s.URL())

	require.NoError(t, syscall.Kill(postmasterPID(t, dir), syscall.SIGKILL))
	require.Eventually(t, func() bool { return strings.Contains(log.String(), "is back") }, waitTimeout, pollInterval)
	requireRemembered(t, s.URL())
	require.NotContains(t, processes(t, dir), busy)
	require.Contains(t, log.String(), "ready to accept connections")
	require.NotContains(t, log.String(), "a secret")
}

func TestLeavesAServerStartedByHand(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := start(t, dir)
	require.NoError(t, s.Stop())

	cluster, err := os.Open(s.home.cluster())
	require.NoError(t, err)
	defer cluster.Close()
	cmd := s.account.command(t.Context(), s.bin.path("postgres"), "-D", inheritedPath(cluster), "-k", ".", "-h", "")
	cmd.ExtraFiles = []*os.File{cluster}
	var output child.Tail
	cmd.Stderr = &output
	byHand, err := child.Start(cmd, fastShutdown)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return strings.Contains(output.String(), "ready to accept") }, waitTimeout, pollInterval)

	_, err = Start(t.Context(), Config{Dir: dir})
	require.ErrorContains(t, err, `lock file "postmaster.pid" already exists`)
	require.Equal(t, byHand.PID(), postmasterPID(t, dir))
	require.NoError(t, byHand.Stop(fastShutdown, waitTimeout))
}

func TestOrdinaryUser(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	owner := exec.Command(os.Args[0])
	if os.Geteuid() == 0 {
		var err error
		dir, err = os.MkdirTemp("/tmp", "localpg")
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, os.RemoveAll(dir)) })
		self := filepath.Join(dir, "owner")
		require.NoError(t, exec.Command("cp", os.Args[0], self).Run())
		user, err := accountFor("")
		require.NoError(t, err)
		require.NoError(t, user.adopt(dir))
		owner = user.command(context.Background(), self)
		// The user may use whatever root has downloaded.
		bin, err := findBinaries(t.Context(), user, anyMajor, nil)
		require.NoError(t, err)
		owner.Env = append(owner.Env, binVariable+"="+bin.dir)
	}
	remember(t, startOwner(t, owner, dir))
	kill(t, owner)

	requireRemembered(t, start(t, dir).URL())
	require.NotZero(t, ownerOf(clusterFile(dir, "PG_VERSION")))
}

func TestHasTitle(t *testing.T) {
	t.Parallel()
	for command, want := range map[string]bool{
		"postgres: respool-1-2: checkpointer ":                          true,
		"/a b/postgres -D /x -c cluster_name=respool-1-2 -c fsync=on":   true,
		"postgres: respool-1-23: checkpointer ":                         false,
		"/bin/postgres -D /x -c cluster_name=respool-1-23 -c fsync=on":  false,
		"grep postgres: respool-1-2: ":                                  false,
		"/usr/bin/vi notes -D x -c cluster_name=respool-1-2 -c fsync=1": false,
		"": false,
	} {
		require.Equal(t, want, hasTitle(command, "respool-1-2"), command)
	}
}
