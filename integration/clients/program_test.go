//go:build clients

package clients

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// A program is a command line.
type program []string

func python(name string) program {
	return program{filepath.Join(prepared, "venv", "bin", "python"), filepath.Join(prepared, name+".py")}
}

func node(name string) program { return program{"node", filepath.Join(prepared, name+".js")} }

// run runs the program in an empty folder and without the user's variables, so that it sees none of the user's keys.
// Any request to its HTTP proxy fails the test. That catches telemetry and update checks in clients that honour a proxy.
func (p program) run(t *testing.T, env ...string) rig.Result {
	t.Helper()
	return p.runIn(t, t.TempDir(), "", env...)
}

// runIn is run with a working folder and standard input.
func (p program) runIn(t *testing.T, folder, input string, env ...string) rig.Result {
	t.Helper()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the client tried to reach %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	defer cancel()

	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, p[0], p[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = folder, &stdout, &stderr, 5*time.Second
	cmd.Stdin = strings.NewReader(input)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // which Codex's launcher passes on
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "GORACE=atexit_sleep_ms=0",
		"HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL, "NO_PROXY=127.0.0.1",
	}, env...)
	err := cmd.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited || ctx.Err() != nil {
		require.NoError(t, err, "%s%s", &stdout, &stderr)
	}
	return rig.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}
