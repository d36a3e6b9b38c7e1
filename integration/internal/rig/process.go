package rig

import (
	"context"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/internal/provision/child"
	"respool/internal/testkit"
)

// A Process is a running respool. It is stopped when the test ends.
type Process struct {
	// Client calls its HTTP address.
	*Client

	t         testing.TB
	binary    Binary
	args, env []string
	logPath   string
	running   *child.Process
}

// FreeAddress returns a loopback address from below the ports that the kernel hands
// out, so that nothing takes it while its server is down.
func FreeAddress(t testing.TB) string {
	for range 100 {
		address := "127.0.0.1:" + strconv.Itoa(10000+rand.IntN(10000))
		if listener, err := net.Listen("tcp", address); err == nil {
			require.NoError(t, listener.Close())
			return address
		}
	}
	t.Fatal("found no free port")
	return ""
}

// Start runs a server command and waits until it is ready.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	p := Launch(t, nil, args...)
	p.AwaitReady()
	return p
}

// Launch runs a server command with further variables, and does not wait.
func Launch(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	return current.launch(t, env, args...)
}

func (b Binary) launch(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	dependOnSource(t)
	address := FreeAddress(t)
	p := &Process{
		Client: &Client{URL: "http://" + address, T: t},
		t:      t, binary: b, args: append(args, "--listen", address), env: env, logPath: filepath.Join(t.TempDir(), "log"),
	}
	t.Cleanup(func() {
		p.Signal(syscall.SIGCONT)
		p.Stop()
		log := p.Log()
		assert.NotContains(t, log, "DATA RACE")
		assert.NotContains(t, log, "panic")
		if t.Failed() {
			t.Logf("%s %s:\n%s", b, args[0], log[max(0, len(log)-6000):])
		}
	})
	p.Relaunch()
	return p
}

// Relaunch runs the same command again, once the last run has ended.
func (p *Process) Relaunch() {
	p.t.Helper()
	log, err := os.OpenFile(p.logPath, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	require.NoError(p.t, err)
	defer log.Close()
	cmd := p.binary.command(context.Background(), p.env, p.args...)
	cmd.Stdout, cmd.Stderr = log, log
	p.running, err = child.Start(cmd, syscall.SIGKILL)
	require.NoError(p.t, err)
}

// Ready reports what /readyz says.
func (p *Process) Ready() bool {
	reply, err := http.Get(p.URL + "/readyz")
	if err != nil {
		return false
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK
}

// AwaitReady fails the test if the process exits first.
func (p *Process) AwaitReady() {
	p.t.Helper()
	testkit.Until(p.t, "respool "+p.args[0]+" is ready", func() bool {
		require.False(p.t, p.Exited(), "respool %s exited", p.args[0])
		return p.Ready()
	})
}

// Exited reports whether the latest run has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.running.Done():
		return true
	default:
		return false
	}
}

// PID is the latest run's process id.
func (p *Process) PID() int { return p.running.PID() }

// Signal sends a signal, if the process is still there.
func (p *Process) Signal(signal syscall.Signal) {
	if !p.Exited() {
		_ = syscall.Kill(p.PID(), signal) // it may have exited just now
	}
}

// Kill is kill -9.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.running.Done()
}

// Stop sends SIGTERM, and expects a clean exit.
func (p *Process) Stop() {
	if !p.Exited() {
		assert.NoError(p.t, p.running.Stop(syscall.SIGTERM, testkit.WaitTimeout), "respool %s did not stop cleanly", p.args[0])
	}
}

// Log is all that its runs have printed.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logPath)
	assert.NoError(p.t, err)
	return string(log)
}
