//go:build !linux

package child

import (
	"fmt"
	"os/exec"
	"strconv"
	"syscall"
)

// startTethered stands in for Linux's parent-death signal with a shell that
// waits on a pipe, whose other end closes only when the owner dies.
func startTethered(cmd *exec.Cmd, orphaned syscall.Signal) (release func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	watcher := exec.Command("/bin/sh", "-c", `read -r line; kill -"$0" "$1"`,
		strconv.Itoa(int(orphaned)), strconv.Itoa(cmd.Process.Pid))
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	_, err = watcher.StdinPipe()
	if err == nil {
		err = watcher.Start()
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, fmt.Errorf("watch %s: %w", cmd.Path, err)
	}
	return func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait()
	}, nil
}
