// Package socket is the WebSocket mode of the Responses dialect.
//
// A client sends creates, each for a lane. A lane runs one response at a time, and the
// socket forwards that response's committed events. The package parses, prepares and
// accepts nothing itself, and decides no status.
package socket

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"respool/api/internal/dialect"
	"respool/api/internal/gateway"
	"respool/api/internal/memory"
	"respool/api/internal/request"
	"respool/events"
)

// Config is what a Server needs.
type Config struct {
	Gateway *gateway.Gateway
	Memory  *memory.Budget
	Log     *slog.Logger
	// Dialect is Responses.
	Dialect *dialect.Dialect
	// Heartbeat is how long a running response, or an idle socket, may stay silent.
	Heartbeat time.Duration
	// MaxSockets is how many sockets may be open. One tenant may have half of them.
	MaxSockets int
	// Lifetime is for how long a socket takes new creates.
	Lifetime time.Duration
}

// A Caller is the client of one socket, with what the API does in its name.
type Caller struct {
	Tenant string
	// CheckKey returns an error unless the key of the handshake is still good.
	CheckKey func() error
	// Accept prepares and stores a call. Its context derives from the handshake's.
	Accept func(ctx context.Context, call *request.Call) (*gateway.Accepted, error)
	// Cancel cancels a response that the client can no longer read.
	Cancel func(id string)
	// Explain returns what to tell the client of an error.
	Explain func(err error) *events.Problem
}

// A Server has the sockets of one API.
type Server struct {
	config Config
	shelf  *shelf

	// draining ends when the sockets should close as soon as they can, and overdue when they must.
	draining, overdue context.Context
	drain, setOverdue context.CancelFunc

	mu       sync.Mutex
	open     int
	byTenant map[string]int
	closed   sync.WaitGroup
}

// NewServer makes a server.
func NewServer(config Config) *Server {
	s := &Server{config: config, shelf: newShelf(config.Memory.Shelf), byTenant: map[string]int{}}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.overdue, s.setOverdue = context.WithCancel(context.Background())
	return s
}

// Serve upgrades a request, and returns when its socket has closed. It returns an error only if it has written nothing.
func (s *Server) Serve(w http.ResponseWriter, r *http.Request, caller Caller) error {
	if err := s.enter(caller.Tenant); err != nil {
		return err
	}
	defer s.exit(caller.Tenant)
	if link, ok := upgrade(w, r, s.config.Memory, caller.Tenant); ok {
		newSocket(r.Context(), s, caller, link).run()
	}
	return nil
}

func (s *Server) enter(tenant string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	tooMany := func(who string, count int) error {
		return &events.Problem{
			Status: http.StatusTooManyRequests, Code: "too_many_websockets",
			Message: fmt.Sprintf("%s has %d WebSockets open, which is all that --max-sockets allows. Close one, or use HTTP.", who, count),
		}
	}
	switch {
	case s.draining.Err() != nil:
		return restarting.problem
	case s.byTenant[tenant] >= (s.config.MaxSockets+1)/2:
		return tooMany("This tenant", s.byTenant[tenant])
	case s.open >= s.config.MaxSockets:
		return tooMany("This server", s.open)
	}
	s.open++
	s.byTenant[tenant]++
	s.closed.Add(1)
	return nil
}

func (s *Server) exit(tenant string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	s.byTenant[tenant]--
	s.closed.Done()
}

// Drain refuses new sockets and new creates. It closes each socket once that has no response left which cannot be resumed.
func (s *Server) Drain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drain()
}

// Close drains until ctx ends, and then closes the sockets that remain. It returns when none is open.
func (s *Server) Close(ctx context.Context) {
	s.Drain()
	stopWaiting := context.AfterFunc(ctx, s.setOverdue)
	defer stopWaiting()
	s.closed.Wait()
}
