package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"respool/internal/provision/child"
	"respool/internal/provision/localpg"
	"respool/internal/wait"
)

// A bench is the servers of one part.
type bench struct {
	*options
	proxy, respool *target
	peers          []*target
	db             *pgx.Conn
	cleanups       []func()
}

func serveProxy(ctx context.Context, address, engine string) error {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: engine})
	proxy.Transport = newTransport()
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The reply's first write would close a request body that the transport may still be reading.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	})
	return serveUntilDone(ctx, address, handler)
}

func serveUntilDone(ctx context.Context, address string, handler http.Handler) error {
	server := &http.Server{Addr: address, ReadHeaderTimeout: time.Minute, Handler: handler}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// startEngine runs the synthetic engine in a process of its own, so that its goroutines never queue behind the clients'.
func (b *bench) startEngine(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	address, err := freeAddress(b.Engine)
	if err != nil {
		return err
	}
	_, err = b.launchAt(ctx, address, "engine", "/health", self, "--generate")
	return err
}

// start starts the proxy and respool in front of the plain synthetic engine, and waits for the peers.
func (b *bench) start(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	b.proxy, err = b.launch(ctx, "proxy", "/health", self, "--engine", b.Engine, "--proxy")
	if err != nil {
		return err
	}
	b.proxy.chat = true
	if err := b.startRespool(ctx, "--engine", b.Engine, "--concurrency", "2000", "--pprof"); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(b.Peer)) {
		root := strings.TrimSuffix(strings.TrimRight(b.Peer[name], "/"), "/v1")
		peer := &target{name: name, url: root, model: cmp.Or(b.Model[name], model), pid: b.PeerPID[name]}
		// It may have been waiting for the engine, or still be busy with the last part.
		began := time.Now()
		for {
			err = peer.stream(ctx, order{tokens: 1}, func(time.Time) {})
			if err == nil {
				break
			}
			if time.Since(began) > 2*time.Minute || !wait.For(ctx, time.Second) {
				return fmt.Errorf("the peer %s does not answer: %w", name, err)
			}
		}
		b.peers = append(b.peers, peer)
	}
	return nil
}

// startRespool starts the respool that is measured, and connects to its database.
func (b *bench) startRespool(ctx context.Context, flags ...string) error {
	respool, dir, err := b.launchRespool(ctx, flags...)
	if err != nil {
		return err
	}
	database, err := localpg.URLOf(dir)
	if err != nil {
		return err
	}
	b.db, err = pgx.Connect(ctx, database)
	if err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, func() { _ = b.db.Close(context.WithoutCancel(ctx)) })
	b.respool = respool
	b.respool.settle = b.awaitSealed
	return nil
}

func (b *bench) stop() {
	client.CloseIdleConnections()
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
}

func (b *bench) launchRespool(ctx context.Context, flags ...string) (t *target, dataDir string, err error) {
	// The temporary folder may be in memory, where fsync costs nothing.
	dataDir, err = os.MkdirTemp("bin", "bench-")
	if err != nil {
		return nil, "", err
	}
	b.cleanups = append(b.cleanups, func() { _ = os.RemoveAll(dataDir) })
	args := slices.Concat([]string{"serve", "--data-dir", dataDir}, flags, []string{"--listen"})
	t, err = b.launch(ctx, "respool", "/readyz", b.Binary, args...)
	return t, dataDir, err
}

// freeAddress fails if the address is in use. It replaces the port 0 by a free one.
func freeAddress(wanted string) (string, error) {
	listener, err := net.Listen("tcp", wanted)
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

// launch runs a server whose last argument is to be its address.
func (b *bench) launch(ctx context.Context, name, readyPath, program string, args ...string) (*target, error) {
	address, err := freeAddress("127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return b.launchAt(ctx, address, name, readyPath, program, args...)
}

func (b *bench) launchAt(ctx context.Context, address, name, readyPath, program string, args ...string) (*target, error) {
	var output child.Tail
	cmd := exec.Command(program, append(args, address)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.Contains(v, "DATABASE_URL=") || strings.Contains(v, "NATS_URL=")
	})
	cmd.Stdout, cmd.Stderr = &output, &output
	process, err := child.Start(cmd, syscall.SIGKILL)
	if err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, func() { _ = process.Stop(syscall.SIGTERM, time.Minute) })
	t := &target{name: name, url: "http://" + address, model: model, pid: process.PID()}
	for wait.For(ctx, 50*time.Millisecond) {
		if body, err := open(ctx, http.MethodGet, t.url+readyPath, ""); err == nil {
			return t, body.Close()
		}
		select {
		case <-process.Done():
			return nil, fmt.Errorf("%s exited:\n%s", name, &output)
		default:
		}
	}
	return nil, ctx.Err()
}

// number returns the one number that a query selects.
func (b *bench) number(ctx context.Context, sql string) (n float64, err error) {
	err = b.db.QueryRow(ctx, "SELECT ("+sql+")::float8").Scan(&n)
	return n, err
}

// awaitSealed waits until respool has sealed every finished log, which is part of what a token costs.
func (b *bench) awaitSealed(ctx context.Context) error {
	const unsealed = `SELECT count(*) FROM (SELECT FROM responses WHERE ended_at IS NOT NULL AND NOT sealed AND erase_at IS NULL LIMIT 1) r`
	for {
		left, err := b.number(ctx, unsealed)
		if err != nil || left == 0 {
			return cmp.Or(err, ctx.Err())
		}
		if !wait.For(ctx, 250*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (b *bench) profile(ctx context.Context) error {
	body, err := open(ctx, http.MethodGet, fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", b.respool.url, b.Duration.Seconds()), "")
	if err != nil {
		return err
	}
	defer body.Close()
	profile, err := io.ReadAll(body)
	return cmp.Or(err, os.WriteFile(b.Profile, profile, 0o600))
}
