package child

import (
	"os/exec"
	"syscall"
)

// startTethered has the kernel signal the program when its owner dies. A change
// of credentials clears that request, but Go makes it after its own change.
func startTethered(cmd *exec.Cmd, orphaned syscall.Signal) (release func(), err error) {
	cmd.SysProcAttr.Pdeathsig = orphaned
	return func() {}, cmd.Start()
}
