// Package pool keeps the store's connections to Postgres. It gives every statement respool's settings,
// with or without a pooler such as PgBouncer, and replaces the connections after a failover.
package pool

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"
)

const (
	directSize = 12
	// pooledSize lets four processes fit in PgBouncer's default of 20 connections, which session mode does not share.
	pooledSize = 4
	// pooledIdleTime is short so that a pooler in session mode can pass a connection on to another process.
	pooledIdleTime = 2 * time.Second

	// These stand in for a missing connect_timeout. It is short if the URL has another host to try.
	connectTimeout        = 8 * time.Second
	connectTimeoutPerHost = 3 * time.Second
	// pingTimeout bounds the check of a connection that has been idle.
	pingTimeout = 3 * time.Second
)

// ErrNoConnection wraps the error of a statement that was never sent.
var ErrNoConnection = errors.New("got no connection to Postgres")

// A Pool is safe for concurrent use.
type Pool struct {
	conns    *pgxpool.Pool
	config   *pgx.ConnConfig
	settings settings
	// namesStatements is false if the URL says that prepared statements do not outlive a transaction.
	namesStatements bool
	// forRequests counts the connections that the queries of clients' requests may have at once.
	forRequests *semaphore.Weighted

	route atomic.Pointer[route]
	// answering is false while the monitor gets no answer from Postgres.
	answering atomic.Bool
	// sawReadOnly asks the monitor to find out whether a new connection could write.
	sawReadOnly atomic.Bool
	// diskFullAt is when Postgres last refused a write for lack of space.
	diskFullAt atomic.Pointer[time.Time]

	stopMonitor context.CancelFunc
	monitoring  sync.WaitGroup
}

// Open connects to Postgres.
func Open(ctx context.Context, url string) (*Pool, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, fmt.Errorf("read the database URL: %w", err)
	}
	p := &Pool{config: config.ConnConfig}
	p.configureConnections()

	first, err := p.connectMonitor(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	p.route.Store(newRoute(first.passedOver))
	p.answering.Store(true)

	size := int32(directSize)
	if first.pooled && p.namesStatements {
		size = pooledSize
		config.MaxConnIdleTime, config.HealthCheckPeriod = pooledIdleTime, pooledIdleTime
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = size
	}
	p.forRequests = semaphore.NewWeighted(max(int64(config.MaxConns)*2/3, 1))
	if config.PingTimeout == 0 {
		config.PingTimeout = pingTimeout
	}
	config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
		c.DialFunc = p.route.Load().dialer(c.DialFunc)
		return nil
	}
	config.AfterConnect = p.setUp
	p.conns, err = pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		first.close()
		return nil, fmt.Errorf("connect to Postgres: %w", err)
	}
	life, stop := context.WithCancel(context.WithoutCancel(ctx))
	p.stopMonitor = stop
	p.monitoring.Go(func() { p.monitor(life, first) })
	return p, nil
}

func (p *Pool) configureConnections() {
	c := p.config
	p.settings = takeSettings(c.RuntimeParams)
	if _, set := c.RuntimeParams["application_name"]; !set {
		c.RuntimeParams["application_name"] = "respool"
	}
	if c.ConnectTimeout == 0 {
		c.ConnectTimeout = connectTimeout
		for _, other := range c.Fallbacks {
			if other.Host != c.Host || other.Port != c.Port {
				c.ConnectTimeout = connectTimeoutPerHost
			}
		}
	}
	p.namesStatements = c.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement
	if !p.namesStatements {
		// Like the mode exec, this one leaves nothing on the server. Unlike it, it learns the arguments' types and sends bytes as they are.
		c.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
		c.DescriptionCacheCapacity = max(c.DescriptionCacheCapacity, 512)
	}
	keepsConnection := c.OnPgError
	c.OnPgError = func(conn *pgconn.PgConn, refusal *pgconn.PgError) bool {
		switch refusal.Code {
		case readOnlyTransaction:
			p.sawReadOnly.Store(true)
		case diskFull:
			p.diskFullAt.Store(new(time.Now()))
		}
		return keepsConnection(conn, refusal)
	}
}

// Close waits for statements in flight, unless Postgres has stopped answering, and closes the connections.
func (p *Pool) Close() {
	p.stopMonitor()
	p.monitoring.Wait()
	if !p.answering.Load() {
		p.route.Load().cut()
	}
	p.conns.Close()
}

// Acquire returns a connection, which the caller must release. A statement that is run on it directly
// has respool's settings only if KeepsSession is true of it.
func (p *Pool) Acquire(ctx context.Context) (*pgxpool.Conn, error) {
	conn, err := p.conns.Acquire(ctx)
	for tries := 0; errors.Is(err, errStaleSession) && tries < maxStaleSessions; tries++ {
		conn, err = p.conns.Acquire(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoConnection, err)
	}
	return conn, nil
}

// Connect opens a connection outside the pool, with none of respool's settings. A failover closes it.
func (p *Pool) Connect(ctx context.Context) (*pgx.Conn, error) {
	return pgx.ConnectConfig(ctx, p.ConnConfig())
}

// ConnConfig returns what Connect connects with.
func (p *Pool) ConnConfig() *pgx.ConnConfig {
	config := p.config.Copy()
	config.DialFunc = p.route.Load().dialer(config.DialFunc)
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	return config
}

// Ping reports whether Postgres answers.
func (p *Pool) Ping(ctx context.Context) error { return p.conns.Ping(ctx) }
