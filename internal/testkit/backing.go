// Package testkit returns tests a real Postgres, a real NATS and a scripted
// engine. A test that cannot have one fails and says why.
package testkit

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"

	"respool/internal/bus"
	"respool/internal/provision/localpg"
	"respool/store"
)

// A Launcher starts a server and returns its URL.
type Launcher func(context.Context) (url string, stop func(), err error)

// A backing is a server that a test binary starts at most once.
type backing struct {
	variable string
	launch   Launcher

	once sync.Once
	url  string
	stop func()
	err  error
}

var (
	postgres = &backing{variable: "DATABASE_URL", launch: LocalPostgres}
	nats     = &backing{variable: "NATS_URL", launch: LocalNATS}
)

func (b *backing) get(t testing.TB) string {
	t.Helper()
	b.once.Do(func() {
		b.url = os.Getenv(b.variable)
		if b.url == "" {
			b.url, b.stop, b.err = b.launch(context.Background())
		}
	})
	require.NoError(t, b.err, "this test needs a real server; let it start one, or set %s", b.variable)
	return b.url
}

// Prefer changes how the servers are started where no variable names them. It is for TestMain.
func Prefer(forPostgres, forNATS Launcher) { postgres.launch, nats.launch = forPostgres, forNATS }

// Run runs a package's tests and stops the servers that they used. It is for TestMain.
func Run(m *testing.M) int {
	code := m.Run()
	for _, b := range []*backing{postgres, nats} {
		if b.stop != nil {
			b.stop()
		}
	}
	return code
}

// LocalPostgres runs Postgres in a temporary folder.
func LocalPostgres(ctx context.Context) (string, func(), error) {
	dir, err := os.MkdirTemp("", "respool-test-")
	if err != nil {
		return "", nil, err
	}
	s, err := localpg.Start(ctx, localpg.Config{Dir: dir, Progress: os.Stderr})
	if err != nil {
		return "", nil, err
	}
	return s.URL(), func() {
		_ = s.Stop() // its data is deleted next, so an unclean stop does no harm
		_ = os.RemoveAll(dir)
	}, nil
}

// LocalNATS runs NATS on a loopback port.
func LocalNATS(context.Context) (string, func(), error) {
	dir, err := os.MkdirTemp("", "respool-test-")
	if err != nil {
		return "", nil, err
	}
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true, NoLog: true,
	})
	if err != nil {
		return "", nil, err
	}
	s.Start()
	if !s.ReadyForConnections(time.Minute) {
		return "", nil, fmt.Errorf("NATS did not start in %s", dir)
	}
	return s.ClientURL(), func() {
		s.Shutdown()
		_ = os.RemoveAll(dir)
	}, nil
}

// Name returns a fresh name, fit for a database or a NATS namespace.
func Name() string { return "test" + strings.ToLower(rand.Text()[:12]) }

// Database makes an empty database for the length of the test, and returns its URL.
func Database(t testing.TB) string {
	t.Helper()
	admin, name := postgres.get(t), Name()
	Exec(t, admin, "CREATE DATABASE "+name)
	t.Cleanup(func() { Exec(t, admin, "DROP DATABASE "+name+" WITH (FORCE)") })
	address, err := url.Parse(admin)
	require.NoError(t, err, "DATABASE_URL must be a URL")
	address.Path = "/" + name
	return address.String()
}

func withConnection(t testing.TB, url string, use func(context.Context, *pgx.Conn) error) {
	t.Helper()
	ctx := context.Background() // cleanups run after the test's own context has ended
	conn, err := pgx.Connect(ctx, url)
	require.NoError(t, err)
	defer conn.Close(ctx)
	require.NoError(t, use(ctx, conn))
}

// Exec runs SQL, as an operator would.
func Exec(t testing.TB, url, sql string, args ...any) {
	t.Helper()
	withConnection(t, url, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, sql, args...)
		return err
	})
}

// Query returns the one value that a query selects.
func Query[T any](t testing.TB, url, sql string, args ...any) (value T) {
	t.Helper()
	withConnection(t, url, func(ctx context.Context, conn *pgx.Conn) error { return conn.QueryRow(ctx, sql, args...).Scan(&value) })
	return value
}

// Store opens a fresh, migrated database, and returns its URL too.
func Store(t testing.TB) (*store.Store, string) {
	t.Helper()
	url := Database(t)
	s, err := store.Open(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(s.Close)
	require.NoError(t, s.Migrate(t.Context()))
	return s, url
}

// NATS returns the URL of a server that tests share, each in its own namespace.
func NATS(t testing.TB) string { return nats.get(t) }

// Bus connects to NATS for the length of the test.
func Bus(t testing.TB, namespace string) *bus.Bus {
	t.Helper()
	b, err := bus.Connect(NATS(t), namespace, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

// WaitTimeout bounds every wait. It is long because it matters only to a test that fails.
const WaitTimeout = 90 * time.Second

// Until waits for a condition, which it checks on the test's own goroutine.
func Until(t testing.TB, what string, condition func() bool) {
	t.Helper()
	deadline := time.Now().Add(WaitTimeout)
	poll := time.Tick(25 * time.Millisecond)
	for !condition() {
		require.False(t, time.Now().After(deadline), "gave up waiting until %s", what)
		<-poll
	}
}

// Receive waits for a value.
func Receive[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(WaitTimeout):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}
