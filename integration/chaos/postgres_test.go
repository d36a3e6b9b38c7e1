package chaos

import (
	"context"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/internal/provision/localpg"
	"respool/internal/testkit"
)

// A postgres is a server that can be stopped or crashed, and keeps its data and its URL.
type postgres struct {
	t        testing.TB
	dir, url string
	server   *localpg.Server
}

func startPostgres(t testing.TB) *postgres {
	p := newPostgres(t)
	p.start()
	return p
}

func newPostgres(t testing.TB) *postgres {
	// Shorter than t.TempDir, so that the socket needs no link that a restart would move.
	dir, err := os.MkdirTemp("", "respool-chaos-")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(dir)) })
	p := &postgres{t: t, dir: dir}
	t.Cleanup(func() {
		if p.server != nil {
			_ = p.server.Stop() // its data is deleted next, so an unclean stop does no harm
		}
	})
	return p
}

func (p *postgres) start() {
	server, err := localpg.Start(context.Background(), localpg.Config{Dir: p.dir, Progress: os.Stderr})
	require.NoError(p.t, err)
	p.server, p.url = server, server.URL()
}

func (p *postgres) stop() { require.NoError(p.t, p.server.Stop()) }

// postmaster returns the server's process id, or zero if it has not written one.
func (p *postgres) postmaster() int {
	text, _ := os.ReadFile(filepath.Join(p.dir, "postgres", "data", "postmaster.pid"))
	line, _, _ := strings.Cut(string(text), "\n")
	pid, _ := strconv.Atoi(line)
	return pid
}

// crash kills the postmaster. The returned function waits until localpg has brought up another.
func (p *postgres) crash() (awaitRecovery func()) {
	pid := p.postmaster()
	require.Positive(p.t, pid)
	require.NoError(p.t, syscall.Kill(pid, syscall.SIGKILL))
	return func() {
		testkit.Until(p.t, "Postgres has recovered", func() bool {
			if p.postmaster() == pid {
				return false
			}
			conn, err := pgconn.Connect(p.t.Context(), p.url)
			return err == nil && conn.Close(p.t.Context()) == nil
		})
	}
}

func (p *postgres) socket() string {
	address, err := url.Parse(p.url)
	require.NoError(p.t, err)
	return filepath.Join(address.Query().Get("host"), ".s.PGSQL."+address.Query().Get("port"))
}

// urlThrough returns the server's URL with the proxies as its hosts.
func (p *postgres) urlThrough(proxies ...*proxy) string {
	address, err := url.Parse(p.url)
	require.NoError(p.t, err)
	var hosts []string
	for _, via := range proxies {
		hosts = append(hosts, via.address)
	}
	address.Host, address.RawQuery = strings.Join(hosts, ","), "sslmode=disable"
	return address.String()
}

// proxied returns new proxies to the server and to a replica that is yet to come, and the URL that names both.
func (p *postgres) proxied() ([]*proxy, string) {
	proxies := []*proxy{newProxy(p.t, "unix", p.socket()), newProxy(p.t, "unix", filepath.Join(p.dir, "no replica"))}
	return proxies, p.urlThrough(proxies...) + "&target_session_attrs=read-write"
}
