package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"respool/internal/outage"
)

// listen refuses to put an API that anyone may use on a network, unless told to.
func (p *process) listen(ctx context.Context) (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", p.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen should look like 127.0.0.1:8700: %w", err)
	}
	if p.API != nil && !p.API.NoAuth && !address.IP.IsLoopback() {
		keys, err := p.store.Keys(ctx)
		if err != nil {
			return nil, err
		}
		if len(keys) == 0 {
			return nil, fmt.Errorf("%s is open to the network and no API key exists; "+
				"make one with `respool keys create --tenant NAME`, or pass --no-auth", p.Listen)
		}
	}
	listener, err := net.ListenTCP("tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use, perhaps by another respool; stop that, or choose another address with --listen", address)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

// serveHTTP serves until ctx ends. Streams that can be resumed are then broken
// off at once, and other requests get time to finish.
func (p *process) serveHTTP(ctx context.Context, listener net.Listener) error {
	metrics := promhttp.HandlerFor(p.metrics, promhttp.HandlerOpts{})
	profiles := chi.NewRouter()
	profiles.Mount("/debug", middleware.Profiler())
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		// Headers are read before any key is checked, and no budget counts them. The default is 1 MiB.
		MaxHeaderBytes: 64 << 10,
		// This bounds a request's body. The server lifts it once that has been read.
		ReadTimeout: 2 * time.Minute,
		IdleTimeout: 2 * time.Minute,
		ErrorLog:    slog.NewLogLogger(p.log.Handler(), slog.LevelWarn),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == "/healthz":
				p.serveLiveness(w)
			case r.URL.Path == "/readyz":
				p.serveReadiness(w, r)
			case r.URL.Path == "/metrics":
				metrics.ServeHTTP(w, r)
			case p.Pprof && strings.HasPrefix(r.URL.Path, "/debug/"):
				profiles.ServeHTTP(w, r)
			case p.api != nil:
				p.api.ServeHTTP(w, r)
			default:
				http.NotFound(w, r)
			}
		}),
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	timeout := p.DrainTimeout
	if p.worker != nil {
		timeout = min(timeout, time.Second) // the worker has drained already
	}
	if p.api != nil {
		p.api.Drain()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	if err := server.Shutdown(ctx); err != nil {
		_ = server.Close()
	}
	if p.api != nil {
		p.api.CloseSockets(ctx)
	}
	return <-served
}

// serveLiveness fails only if a restart would help. An outage of Postgres or NATS is for readiness to report.
func (p *process) serveLiveness(w http.ResponseWriter) {
	if p.bus.Closed() {
		http.Error(w, "the connection to NATS is closed for good", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (p *process) serveReadiness(w http.ResponseWriter, r *http.Request) {
	if err := p.readiness(r.Context()); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

// readiness returns nil if the process can serve, and otherwise what it lacks.
func (p *process) readiness(ctx context.Context) error {
	if p.stopping.Load() {
		return errors.New("stopping")
	}
	if err := p.bus.Ping(); err != nil {
		return errors.New("no connection to NATS")
	}
	if p.bus.LacksSubscription() {
		return errors.New("NATS's permissions refuse a subscription; see the log")
	}
	if err := p.checkWrites(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	switch {
	case p.projector != nil && !p.projector.Ready():
		return errors.New("the job queue is not set up")
	case p.worker != nil && !p.hasModels(ctx):
		return errors.New("waiting for the engine")
	}
	return nil
}

func (p *process) checkWrites(ctx context.Context) error {
	if p.store == nil {
		return nil
	}
	err := p.store.CheckWrites(ctx)
	if err == nil {
		return nil
	}
	switch cause := p.store.CauseOf(err); cause {
	case outage.NoPostgres:
		return errors.New("no connection to Postgres")
	case outage.None:
		p.log.Warn("Postgres refused a write", "error", err)
		return errors.New("a write to Postgres was refused; see the log")
	default:
		return cause
	}
}

// hasModels is also true of a serve whose outside engine is away but has been
// seen before, since it can queue for that engine and replay what it stored.
func (p *process) hasModels(ctx context.Context) bool {
	models, settled := p.worker.Announced()
	if !settled || (p.launched && len(models) == 0) {
		return false
	}
	if len(models) > 0 {
		return true
	}
	if p.store == nil {
		return false
	}
	known, err := p.store.Models(ctx)
	return err == nil && len(known) > 0
}
