package localpg

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// port only names the socket. It differs from Postgres's default so that
	// lock files show whether this package started their server.
	port       = "8732"
	socketName = ".s.PGSQL." + port
	// The limit on macOS; Linux allows four bytes more.
	maxSocketPath = 103
)

// dialable reports whether clients can name the socket by way of dir. In a
// connection string, commas separate hosts.
func dialable(dir string) bool {
	return len(filepath.Join(dir, socketName)) <= maxSocketPath && !strings.Contains(dir, ",")
}

// socketDir is the folder in which clients find the socket.
func (h home) socketDir() string {
	// The record of a copied home still leads to the original's cluster.
	if link, err := os.Readlink(h.linkRecord()); err == nil && sameFile(link, h.cluster()) {
		return link
	}
	return h.cluster()
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// socketLink is a short path to the cluster: a symbolic link in a private
// temporary folder.
type socketLink struct {
	home home
	dir  *os.File
}

// linkSocket returns nil if clients can use the cluster's own path.
func linkSocket(h home) (*socketLink, error) {
	unlinkSocket(h)
	if dialable(h.cluster()) {
		return nil, nil
	}
	parent := os.TempDir()
	if !filepath.IsAbs(parent) || !dialable(filepath.Join(parent, "respool-4294967295", "pg")) {
		parent = "/tmp"
	}
	path, err := os.MkdirTemp(parent, "respool-")
	if err != nil {
		return nil, err
	}
	l := &socketLink{home: h}
	l.dir, err = os.Open(path)
	if err != nil {
		return nil, err
	}
	// systemd's cleaner of old temporary files spares a locked folder.
	_ = syscall.Flock(int(l.dir.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	link := filepath.Join(path, "pg")
	if err := errors.Join(os.Symlink(link, h.linkRecord()), os.Symlink(h.cluster(), link)); err != nil {
		return nil, errors.Join(err, l.remove())
	}
	return l, nil
}

func (l *socketLink) remove() error {
	if l == nil {
		return nil
	}
	unlinkSocket(l.home)
	return l.dir.Close()
}

// unlinkSocket removes the link of this run, or of one that was killed. A link that
// cannot be removed is harmless.
func unlinkSocket(h home) {
	if link := h.socketDir(); link != h.cluster() {
		_ = os.Remove(link)
		_ = os.Remove(filepath.Dir(link))
	}
	_ = os.Remove(h.linkRecord())
}
