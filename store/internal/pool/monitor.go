package pool

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"respool/internal/wait"
)

const (
	probeEvery = time.Second
	// silentAfter is how long a probe may go unanswered before the monitor looks for another primary.
	silentAfter = 2 * time.Second
	retryEvery  = 250 * time.Millisecond
)

// A monitorConn is the connection on which the monitor probes Postgres. It is outside the pool, so load does not delay a probe.
type monitorConn struct {
	session
	conn *pgx.Conn
	// route has only this connection.
	route      *route
	address    string
	passedOver []string
}

func (m *monitorConn) close() {
	ctx, cancel := context.WithTimeout(context.Background(), retryEvery)
	defer cancel()
	_ = m.conn.Close(ctx)
	m.route.cut()
}

// connectMonitor tries every host of the URL.
func (p *Pool) connectMonitor(ctx context.Context) (*monitorConn, error) {
	m := &monitorConn{route: newRoute(nil)}
	config := p.config.Copy()
	dial := m.route.dialer(config.DialFunc)
	dialled := make(chan string, 1024)
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		select {
		case dialled <- address:
		default:
		}
		return dial(ctx, network, address)
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		m.route.cut()
		return nil, err
	}
	m.conn = conn
	for range len(dialled) {
		m.address = <-dialled
		m.passedOver = append(m.passedOver, m.address)
	}
	m.passedOver = slices.DeleteFunc(m.passedOver, func(address string) bool { return address == m.address })

	ctx, cancel := context.WithTimeout(ctx, max(config.ConnectTimeout, connectTimeout))
	defer cancel()
	m.session, err = inspect(ctx, conn)
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

// monitor keeps the pool on a primary that answers and takes writes, until ctx ends.
func (p *Pool) monitor(ctx context.Context, current *monitorConn) {
	defer func() { current.close() }()
	for wait.For(ctx, wait.UntilNextTick(probeEvery)) {
		next, wasSilent := p.check(ctx, current)
		if next == nil {
			continue
		}
		switch {
		case wasSilent || next.address != current.address || !slices.Equal(next.passedOver, current.passedOver):
			p.route.Swap(newRoute(next.passedOver)).cut()
			p.conns.Reset()
		case !next.readOnly:
			// The pool's connections may be broken, or keep a default that no longer holds.
			p.conns.Reset()
		}
		current.close()
		current = next
		p.answering.Store(true)
	}
}

// check probes the server. If anything is amiss, it returns a new connection to take the place of current.
func (p *Pool) check(ctx context.Context, current *monitorConn) (next *monitorConn, wasSilent bool) {
	var (
		now      session
		probeErr error
	)
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		now, probeErr = inspect(ctx, current.conn)
	}()
	replacement := p.replaceIfSilent(ctx, answered)
	if replacement != nil {
		current.route.cut()
		<-answered
		return replacement, true
	}
	<-answered
	if ctx.Err() != nil {
		return nil, false
	}
	p.answering.Store(probeErr == nil)
	sawReadOnly := p.sawReadOnly.Swap(false)
	if probeErr == nil && !now.readOnly && !sawReadOnly && now.synchronousCommit == current.synchronousCommit {
		return nil, false
	}
	if current.pooled && (now.readOnly || sawReadOnly) {
		p.endStaleSessions(ctx)
	}
	next, err := p.connectMonitor(ctx)
	if err != nil && sawReadOnly {
		p.sawReadOnly.Store(true) // the next check tries again
	}
	return next, false
}

// replaceIfSilent returns nil once the probe has ended. It returns a connection if a new one is answered while the probe is not.
// A server that is only slow answers the older connection first, so its statements in flight are left alone.
func (p *Pool) replaceIfSilent(ctx context.Context, answered <-chan struct{}) *monitorConn {
	endsWithin := func(limit time.Duration) bool {
		select {
		case <-answered:
			return true
		case <-time.After(limit):
			return false
		}
	}
	if endsWithin(silentAfter) {
		return nil
	}
	p.answering.Store(false)
	for {
		next, err := p.connectMonitor(ctx)
		if endsWithin(2 * retryEvery) {
			if err == nil {
				next.close()
			}
			return nil
		}
		if err == nil {
			return next
		}
	}
}
