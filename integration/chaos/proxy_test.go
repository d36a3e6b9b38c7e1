package chaos

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A proxy carries TCP connections from loopback to one server, and can break them.
type proxy struct {
	address, network string
	// deaf loses what the server sends, so that a request takes effect and its reply never comes.
	deaf atomic.Bool

	mu     sync.Mutex
	target string
	// silent is shared by the connections that have been made since the last speak. Once it is set, they are silent for good.
	silent *atomic.Bool
	// connections is cancelled by a cut, which closes every connection.
	connections context.Context
	end         context.CancelFunc
}

func newProxy(t testing.TB, network, target string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{address: listener.Addr().String(), network: network, target: target, silent: new(atomic.Bool)}
	p.connections, p.end = context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { p.carry(client) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.cut()
		serving.Wait()
	})
	return p
}

func (p *proxy) carry(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	ctx, target, silent := p.connections, p.target, p.silent
	p.mu.Unlock()
	// A silent connection passes on no hang-up either.
	linger := func() {
		if silent.Load() {
			<-ctx.Done()
		}
	}
	defer linger()
	server, err := new(net.Dialer).DialContext(ctx, p.network, target)
	if err != nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { _ = client.Close() })()
	go func() {
		_, _ = io.Copy(&lossy{to: server, deaf: silent}, client)
		linger()
		_ = server.Close()
	}()
	_, _ = io.Copy(&lossy{to: &lossy{to: client, deaf: silent}, deaf: &p.deaf}, server)
}

// silence drops all that is sent either way, on the open connections and on new ones, and closes none.
func (p *proxy) silence() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.silent.Store(true)
}

// speak lets new connections work. The silent ones stay silent.
func (p *proxy) speak() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.silent.Load() {
		p.silent = new(atomic.Bool)
	}
}

func (p *proxy) retarget(target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.target = target
}

// cut breaks every connection, and refuses new ones until mend.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end()
}

// mend accepts connections again. It closes the old ones, since a connection that has lost bytes cannot go on.
func (p *proxy) mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end()
	p.connections, p.end = context.WithCancel(context.Background())
	p.deaf.Store(false)
}

// A lossy writer passes nothing on once it has lost something, since TCP has no holes.
type lossy struct {
	to   io.Writer
	deaf *atomic.Bool
	lost bool
}

func (l *lossy) Write(data []byte) (int, error) {
	if l.deaf.Load() {
		l.lost = true
	}
	if l.lost {
		return len(data), nil
	}
	return l.to.Write(data)
}
