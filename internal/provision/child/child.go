// Package child runs programs that must not outlive this process. It owns
// their process group, their end when the owner is killed, the tail of their
// output and the pace of their restarts. It knows no particular program.
package child

import (
	"errors"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Process is a started program.
type Process struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done closes
}

// Start runs cmd in a process group of its own, so that Ctrl-C in a terminal
// reaches only the owner, which decides when to stop it. The program receives
// orphaned if the owner dies first.
func Start(cmd *exec.Cmd, orphaned syscall.Signal) (*Process, error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	// The program's own children may keep its output open after it has gone.
	cmd.WaitDelay = 250 * time.Millisecond

	p := &Process{cmd: cmd, done: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the forking thread ends, so
		// no other goroutine may have this one for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		release, err := startTethered(cmd, orphaned)
		started <- err
		if err != nil {
			return
		}
		if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
			p.err = err
		}
		release()
		close(p.done)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Run starts cmd as Start does and waits for it. The program is killed if the
// owner dies, or if the context of exec.CommandContext ends.
func Run(cmd *exec.Cmd) error {
	p, err := Start(cmd, syscall.SIGKILL)
	if err != nil {
		return err
	}
	return p.Wait()
}

// PID is the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done closes once the program has exited and its output has been read.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait blocks until the program has exited, and returns nil for status zero.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Status blocks until the program has exited, and says how it did.
func (p *Process) Status() string {
	<-p.done
	return p.cmd.ProcessState.String()
}

// Stop sends sig, and SIGKILL if the program is still there after grace. It
// returns what Wait does.
func (p *Process) Stop(sig syscall.Signal, grace time.Duration) error {
	// Signalling fails only for a program that has exited already.
	_ = p.cmd.Process.Signal(sig)
	select {
	case <-p.done:
	case <-time.After(grace):
		_ = p.cmd.Process.Kill()
	}
	return p.Wait()
}
