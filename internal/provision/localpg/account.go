package localpg

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
)

// account is who Postgres runs as. It refuses to run as root.
type account struct {
	dropTo *syscall.Credential // nil: this process's own account
}

// accountFor picks the account for a cluster folder, which need not exist.
func accountFor(cluster string) (account, error) {
	if os.Geteuid() != 0 {
		return account{}, nil
	}
	if !hasProcFD() {
		return account{}, errors.New("running PostgreSQL for root needs Linux with /proc: " +
			"run respool as an ordinary user, or give it --database-url")
	}
	uid := ownerOf(filepath.Join(cluster, "PG_VERSION"))
	if cluster == "" || uid == 0 {
		var err error
		uid, err = unprivilegedUID()
		if err != nil {
			return account{}, err
		}
	}
	return account{dropTo: &syscall.Credential{Uid: uid, Gid: unusedGID()}}, nil
}

func unprivilegedUID() (uint32, error) {
	for _, name := range []string{"respool", "postgres", "nobody"} {
		if u, err := user.Lookup(name); err == nil {
			if uid, err := strconv.ParseUint(u.Uid, 10, 32); err == nil && uid != 0 {
				return uint32(uid), nil
			}
		}
	}
	return 0, errors.New("PostgreSQL cannot run as root, and there is no respool, postgres or nobody account: " +
		"add one, or run as an ordinary user")
}

// unusedGID is a group that no account has. Linux lets one process trace
// another, or enter its folders through /proc, only if both user and group
// match, so this shuts out other processes of a shared account. The search
// starts below 65536, where a container's ids usually end.
func unusedGID() uint32 {
	for gid := 65400; ; gid-- {
		if _, err := user.LookupGroupId(strconv.Itoa(gid)); err != nil {
			return uint32(gid)
		}
	}
}

// ownerOf returns root for a missing file.
func ownerOf(path string) uint32 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Sys().(*syscall.Stat_t).Uid
}

// adopt makes a folder private to the account. Besides a new folder, that
// serves a cluster that root has restored from a copy.
func (a account) adopt(dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	if a.dropTo != nil && ownerOf(dir) != a.dropTo.Uid {
		chown := func(path string) error { return os.Lchown(path, int(a.dropTo.Uid), int(a.dropTo.Gid)) }
		err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || path == dir {
				return err
			}
			return chown(path)
		})
		// The folder itself goes last, since its owner marks the work as done.
		if err == nil {
			err = chown(dir)
		}
		if err != nil {
			return fmt.Errorf("hand the cluster to an unprivileged account: %w", err)
		}
	}
	return os.Chmod(dir, 0o700)
}

// command runs a program as the account, free of the user's locale and PG*
// variables.
func (a account) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=/usr/bin:/bin", "LC_ALL=C", "TZ=UTC"}
	// Otherwise glibc returns each statement's memory to the kernel, and faults it in again for the next.
	cmd.Env = append(cmd.Env, "MALLOC_TOP_PAD_=4194304", "MALLOC_MMAP_THRESHOLD_=8388608", "MALLOC_TRIM_THRESHOLD_=16777216")
	for _, name := range []string{"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: a.dropTo}
	return cmd
}

// inheritedPath is how a child names dir, which it gets as its first extra file.
// Going through the descriptor needs no right to the folders above.
func inheritedPath(dir *os.File) string {
	if hasProcFD() {
		return "/proc/self/fd/3"
	}
	return dir.Name()
}

func hasProcFD() bool {
	_, err := os.Stat("/proc/self/fd")
	return runtime.GOOS == "linux" && err == nil
}
