package outages

import (
	"bytes"
	"io"
	"net"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A link carries connections from loopback to one of the test's servers.
type link struct {
	address string
	// silent makes it drop all bytes, and pass on no hang-up.
	silent atomic.Bool
	// trap, if it is set, catches the next bytes to the server that contain its marker.
	trap atomic.Pointer[trap]
}

// A trap hangs up on the client once hangUp is closed, and delivers the bytes once deliver is closed. The reply is lost.
type trap struct {
	marker          string
	hangUp, deliver chan struct{}
}

func newLink(t *testing.T, network, target string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	l := &link{address: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.carry(t, client, network, target)
		}
	}()
	return l
}

func (l *link) carry(t *testing.T, client net.Conn, network, target string) {
	defer client.Close()
	server, err := net.Dial(network, target)
	if err != nil {
		return
	}
	defer server.Close()
	var trapped atomic.Bool
	go func() {
		_, _ = io.Copy(writerFunc(func(data []byte) {
			if !l.silent.Load() && !trapped.Load() {
				_, _ = client.Write(data)
			}
		}), server)
		if !l.silent.Load() {
			_ = client.Close()
		}
	}()
	_, _ = io.Copy(writerFunc(func(data []byte) {
		caught := l.trap.Load()
		if caught != nil && bytes.Contains(data, []byte(caught.marker)) && l.trap.CompareAndSwap(caught, nil) {
			trapped.Store(true)
			go func() {
				<-caught.hangUp
				_ = client.Close()
			}()
			<-caught.deliver
		}
		if !l.silent.Load() {
			_, _ = server.Write(data)
		}
	}), client)
	if l.silent.Load() || trapped.Load() {
		<-t.Context().Done()
	}
}

type writerFunc func([]byte)

func (w writerFunc) Write(data []byte) (int, error) {
	w(data)
	return len(data), nil
}

func linkToPostgres(t *testing.T, databaseURL string) *link {
	address := parseURL(t, databaseURL)
	if folder := address.Query().Get("host"); folder != "" {
		return newLink(t, "unix", filepath.Join(folder, ".s.PGSQL."+address.Query().Get("port")))
	}
	return newLink(t, "tcp", address.Host)
}

// through returns a database's URL with other hosts.
func through(t *testing.T, databaseURL string, hosts ...string) string {
	address := parseURL(t, databaseURL)
	address.Host, address.RawQuery = strings.Join(hosts, ","), "sslmode=disable"
	return address.String()
}
