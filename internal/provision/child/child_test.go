package child

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestStopKillsAProgramThatIgnoresTheSignal(t *testing.T) {
	cmd := exec.Command("/bin/sh", "-c", "trap '' TERM; echo deaf; exec sleep 600")
	var output Tail
	cmd.Stdout = &output
	p, err := Start(cmd, syscall.SIGKILL)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return output.String() == "    deaf" }, 10*time.Second, time.Millisecond)
	group, err := syscall.Getpgid(p.PID())
	require.NoError(t, err)
	require.Equal(t, p.PID(), group)

	require.Error(t, p.Stop(syscall.SIGTERM, 10*time.Millisecond))
	require.Equal(t, "signal: killed", p.Status())
}

func TestProgramOutlivesTheThreadThatAskedForIt(t *testing.T) {
	var p *Process
	started := make(chan error)
	go func() {
		// A goroutine that ends while locked takes its thread with it.
		runtime.LockOSThread()
		var err error
		p, err = Start(exec.Command("sleep", "0.2"), syscall.SIGKILL)
		started <- err
	}()
	require.NoError(t, <-started)
	require.NoError(t, p.Wait())
}

func TestWaitIgnoresAGrandchildThatHoldsTheOutput(t *testing.T) {
	cmd := exec.Command("/bin/sh", "-c", "sleep 600 &")
	cmd.Stdout = &Tail{}
	require.NoError(t, Run(cmd))
	require.NoError(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), "the grandchild was still running")
}

func TestRunReportsFailure(t *testing.T) {
	require.EqualError(t, Run(exec.Command("/bin/sh", "-c", "exit 3")), "exit status 3")
	require.ErrorIs(t, Run(exec.Command(t.TempDir()+"/absent")), syscall.ENOENT)
}

func TestTailIsBounded(t *testing.T) {
	var tail Tail
	require.Equal(t, "    (no output)", tail.String())
	fmt.Fprint(&tail, strings.Repeat("é", tailBytes))
	for i := range 100 {
		fmt.Fprintf(&tail, "line %d\n", i)
	}
	require.Len(t, tail.buf, tailBytes)
	lines := strings.Split(tail.String(), "\n")
	require.Len(t, lines, tailLines)
	require.Equal(t, "    line 99", lines[tailLines-1])
}

func TestBackoff(t *testing.T) {
	var b Backoff
	now := time.Now()
	require.Equal(t, firstDelay, b.next(now))
	require.Equal(t, 2*firstDelay, b.next(now))
	for range 100 {
		b.next(now)
	}
	require.Equal(t, lastDelay, b.next(now))
	require.Equal(t, firstDelay, b.next(now.Add(2*stableAfter)))

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.False(t, b.Wait(ctx))
}
