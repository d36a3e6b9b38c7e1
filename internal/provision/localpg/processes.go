package localpg

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// titleOf returns the name that the cluster's processes show in ps. It comes
// from the folder's inode, so no other cluster shares it, not even a copy.
func titleOf(dir *os.File) (string, error) {
	info, err := dir.Stat()
	if err != nil {
		return "", err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("respool-%x-%x", stat.Dev, stat.Ino), nil
}

// hasTitle recognises the command line of a backend or of the postmaster.
func hasTitle(command, title string) bool {
	program, args, _ := strings.Cut(command, " -D ")
	return strings.HasPrefix(command, "postgres: "+title+": ") ||
		(strings.HasSuffix(program, "/postgres") && strings.Contains(args, " -c cluster_name="+title+" "))
}

func signalTitled(title string, sig syscall.Signal) {
	for _, pid := range titled(title) {
		// On Linux the handle pins the process, so looking again after taking it
		// rules out an id that was reused meanwhile.
		p, err := os.FindProcess(pid)
		if err != nil {
			continue
		}
		if hasTitle(commandOf(pid), title) {
			_ = p.Signal(sig)
		}
		_ = p.Release()
	}
}

// titled lists the live processes that have the title.
func titled(title string) []int {
	var pids []int
	if hasProcFD() {
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && hasTitle(commandOf(pid), title) {
				pids = append(pids, pid)
			}
		}
		return pids
	}
	for line := range strings.Lines(ps("-A", "-o", "pid=", "-o", "command=")) {
		id, command, _ := strings.Cut(strings.TrimSpace(line), " ")
		if pid, err := strconv.Atoi(id); err == nil && hasTitle(strings.TrimSpace(command), title) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// commandOf returns "" for a process that has gone.
func commandOf(pid int) string {
	if hasProcFD() {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return strings.ReplaceAll(string(text), "\x00", " ")
	}
	return ps("-p", strconv.Itoa(pid), "-o", "command=")
}

func ps(args ...string) string {
	out, _ := exec.Command("/bin/ps", append([]string{"-ww"}, args...)...).Output()
	return string(out)
}
