// Package mcpserver gives tests real MCP servers on loopback, built on the Go SDK. Their tools record each execution.
package mcpserver

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Protocol is a generation of MCP.
type Protocol string

// The generations.
const (
	// Stateless is 2026-07-28, which has no handshake, and cancels a call whose connection closes.
	Stateless Protocol = "stateless"
	// Sessions is 2025-11-25, which cancels a call only when it is told to.
	Sessions Protocol = "sessions"
	// Legacy is the HTTP+SSE transport of 2024-11-05.
	Legacy Protocol = "legacy"
)

// Protocols returns every generation.
func Protocols() []Protocol { return []Protocol{Stateless, Sessions, Legacy} }

// Options describe a server. The zero value is a Stateless one that answers with event streams.
type Options struct {
	Protocol Protocol
	// JSON answers with plain JSON. Legacy cannot.
	JSON bool
	// Resumable lets a client of Sessions take up a broken event stream again.
	Resumable bool
	// PageSize is how many tools a page of the list has. Zero is 1,000.
	PageSize int
	// Wrap, if it is set, goes in front of the server, as a proxy would.
	Wrap func(next http.Handler) http.Handler
}

// A Host serves any number of servers under one URL, so that one --mcp-allow covers those that start later.
type Host struct {
	URL string
	// Mux takes further routes, such as redirects.
	Mux *http.ServeMux

	http    *httptest.Server
	servers atomic.Int64
	// closing frees the tools that still wait when the test ends.
	closing chan struct{}
}

// NewHost serves until the test ends.
func NewHost(t testing.TB) *Host {
	h := &Host{Mux: http.NewServeMux(), closing: make(chan struct{})}
	h.http = httptest.NewServer(h.Mux)
	h.URL = h.http.URL
	t.Cleanup(func() {
		close(h.closing)
		h.DropAll()
		h.http.Close()
	})
	return h
}

// DropAll breaks every connection.
func (h *Host) DropAll() { h.http.CloseClientConnections() }

// A Server has the tools that tools.go lists.
type Server struct {
	URL  string
	Host *Host
	// MCP takes further tools.
	MCP *mcp.Server

	mu         sync.Mutex
	executions []*Execution
	gates      map[string]chan struct{}
}

// Start starts a server on a host of its own.
func Start(t testing.TB, options Options) *Server { return NewHost(t).Add(options) }

// Add starts a server under the host's URL.
func (h *Host) Add(options Options) *Server {
	path := fmt.Sprintf("/%d/mcp", h.servers.Add(1))
	s := &Server{URL: h.URL + path, Host: h, gates: map[string]chan struct{}{}}
	versions := map[Protocol][]string{Sessions: {"2025-11-25"}, Legacy: {"2024-11-05"}}[options.Protocol]
	s.MCP = mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"},
		&mcp.ServerOptions{PageSize: options.PageSize, SupportedProtocolVersions: versions})
	s.addTools()

	handler := s.handler(options)
	if options.Wrap != nil {
		handler = options.Wrap(handler)
	}
	h.Mux.Handle(path, handler)
	return s
}

func (s *Server) handler(options Options) http.Handler {
	server := func(*http.Request) *mcp.Server { return s.MCP }
	if options.Protocol == Legacy {
		return mcp.NewSSEHandler(server, nil)
	}
	streamable := &mcp.StreamableHTTPOptions{
		Stateless: options.Protocol != Sessions, JSONResponse: options.JSON, PropagateRequestCancellation: true,
	}
	if options.Resumable {
		streamable.EventStore = mcp.NewMemoryEventStore(nil)
	}
	return mcp.NewStreamableHTTPHandler(server, streamable)
}
