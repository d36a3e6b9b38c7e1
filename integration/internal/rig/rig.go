// Package rig runs the built respool binary for tests, on real Postgres and NATS.
package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
)

var binary string

// Main builds the binary, runs a package's tests and cleans up. It is for TestMain.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "respool-binary-")
	if err == nil {
		binary = filepath.Join(dir, "respool")
		err = build()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "could not build respool:", err)
		os.Exit(1)
	}
	testkit.Prefer(inContainer(postgresContainer, testkit.LocalPostgres), inContainer(natsContainer, testkit.LocalNATS))
	code := testkit.Run(m)
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// build gives the binary the race detector if the tests have it.
func build() error {
	args := []string{"build", "-o", binary}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	cmd := exec.Command("go", append(args, "respool/cmd/respool")...)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

// command runs outside the checkout, and without the variables that would configure it.
func command(ctx context.Context, env []string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Dir = filepath.Dir(binary)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(v, "=")
		return name == "DATABASE_URL" || name == "NATS_URL" || strings.HasPrefix(name, "OTEL_") ||
			strings.HasPrefix(name, "RESPOOL_") && name != "RESPOOL_CACHE_DIR" && name != "RESPOOL_POSTGRES_BIN"
	})
	cmd.Env = append(append(cmd.Env, "GORACE=atexit_sleep_ms=0"), env...)
	return cmd
}

// A Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end.
func Run(t testing.TB, stdin string, args ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := command(ctx, nil, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited || ctx.Err() != nil {
		require.NoError(t, err, "%s", &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Fixture gives the path of a file under the project's testdata.
func Fixture(t testing.TB, name string) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return filepath.Join(dir, "testdata", name)
}

// A Fleet is a database and a NATS namespace, on which processes can be started.
type Fleet struct {
	DatabaseURL, NATSURL, Namespace string

	t testing.TB
}

// NewFleet makes an empty one.
func NewFleet(t testing.TB) *Fleet {
	return &Fleet{DatabaseURL: testkit.Database(t), NATSURL: testkit.NATS(t), Namespace: testkit.Name(), t: t}
}

// Args gives the command line of serve, api, projector or worker.
func (f *Fleet) Args(role string, flags ...string) []string {
	args := []string{role, "--nats-url", f.NATSURL, "--nats-namespace", f.Namespace}
	if role != "worker" {
		args = append(args, "--database-url", f.DatabaseURL)
	}
	return append(args, flags...)
}

// Start starts a role and waits until it is ready.
func (f *Fleet) Start(role string, flags ...string) *Process {
	f.t.Helper()
	return Start(f.t, f.Args(role, flags...)...)
}

// Run runs a command that reads the fleet's database.
func (f *Fleet) Run(args ...string) Result {
	f.t.Helper()
	return Run(f.t, "", append(args, "--database-url", f.DatabaseURL)...)
}
