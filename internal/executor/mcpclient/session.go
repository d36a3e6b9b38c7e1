package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"respool/events"
)

const (
	// leaveTimeout is how long after its task has ended a session may take to cancel its call and to close.
	leaveTimeout = 2 * time.Second
	// lastWithHandshake is the newest version of MCP that begins with "initialize".
	lastWithHandshake = "2025-11-25"
)

// A session is one task's dealings with its server. Tasks share no session and no connection, because a
// broken call breaks its session, and a connection that has lain idle may break a call that then cannot be repeated.
type session struct {
	config Config
	// task ends when the task is over or must be given up. Its cause says why.
	task    context.Context
	endTask context.CancelCauseFunc
	// life outlasts task by up to leaveTimeout. No HTTP request outlasts it.
	life    context.Context
	endLife context.CancelFunc

	credentials *credentials
	meter       *meter
	transport   *http.Transport
	record      record

	// wire and sdk are nil until there is a connection, and a handshake.
	wire *wire
	sdk  *mcp.ClientSession
}

// A timeoutError is the cause of a task that took too long.
type timeoutError struct{ limit time.Duration }

func (e timeoutError) Error() string { return fmt.Sprintf("no answer within %s", e.limit) }

func (c *Client) newSession(ctx context.Context, access *events.MCPAccess) (*session, error) {
	if access == nil {
		return nil, errors.New("the response has no MCP server with this label")
	}
	endpoint, err := url.Parse(access.URL)
	if err != nil {
		return nil, errors.New("the MCP server's URL is not valid")
	}
	s := &session{config: c.config, credentials: newCredentials(endpoint, access.Headers), transport: newTransport()}
	s.task, s.endTask = context.WithCancelCause(ctx)
	s.life, s.endLife = context.WithCancel(context.Background())
	context.AfterFunc(s.task, func() { time.AfterFunc(leaveTimeout, s.endLife) })
	s.meter = &meter{task: s.task, giveUp: s.endTask, tiers: c.tiers}
	return s, nil
}

// giveUpAfter ends the task after a time, unless the timer is stopped.
func (s *session) giveUpAfter(limit time.Duration) *time.Timer {
	return time.AfterFunc(limit, func() { s.endTask(timeoutError{limit}) })
}

// connect finds out which transport and version the server speaks.
func (s *session) connect() error {
	defer s.giveUpAfter(setUpTimeout).Stop()
	client := &http.Client{Transport: s, CheckRedirect: checkRedirect}
	endpoint := s.credentials.endpoint.String()

	// The meter bounds the events.
	streamable := &mcp.StreamableClientTransport{Endpoint: endpoint, HTTPClient: client, DisableStandaloneSSE: true, MaxEventSize: -1}
	err := s.handshake(s.task, streamable, "")
	if err != nil && s.task.Err() == nil && s.record.wasDiscoveryIgnored() {
		// Some older servers take any method that they do not know for a notification. The SDK falls back only after an error.
		err = s.handshake(s.task, streamable, lastWithHandshake)
	}
	refusal := s.record.latest()
	// The specification tells a server of the older transport by these answers to "initialize".
	signsOfLegacy := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}
	if err == nil || refusal.method != methodInitialize || !slices.Contains(signsOfLegacy, refusal.status) {
		return err
	}

	opening := s.record.begin(s.task, "", jsonrpc.ID{})
	legacyErr := s.handshake(opening, &mcp.SSEClientTransport{Endpoint: endpoint, HTTPClient: client, MaxEventSize: -1}, lastWithHandshake)
	if legacyErr != nil && s.wire == nil {
		// It is no such server, so the first refusal says what is wrong.
		s.record.restore(refusal)
		return err
	}
	return legacyErr
}

// handshake asks for the newest version if it is given none.
func (s *session) handshake(ctx context.Context, transport mcp.Transport, version string) error {
	s.wire = nil
	connection, err := transport.Connect(ctx)
	if err != nil {
		return err
	}
	s.wire = &wire{Connection: connection, record: &s.record}
	client := mcp.NewClient(&mcp.Implementation{Name: "respool", Version: "1"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{},
		// The SDK would otherwise send a call again when its result asks for input.
		MultiRoundTrip: &mcp.MultiRoundTripOptions{Disabled: true},
	})
	s.sdk, err = client.Connect(s.task, s.wire, &mcp.ClientSessionOptions{ProtocolVersion: version})
	return err
}

// close cancels a call that may still be running, ends the session, and frees its connections and its memory.
func (s *session) close() {
	// This closes the call's connection, which is how a server that had no handshake is told to cancel.
	s.endTask(nil)
	if s.sdk != nil {
		if call := s.record.call(); call.mayBeRunning() && s.record.version() != "" {
			s.wire.cancel(s.life, call.id)
		}
		_ = s.sdk.Close() // a server forgets a session by itself in the end
	}
	s.endLife()
	s.transport.CloseIdleConnections()
	// The report may wait long for a projector, and must not keep the whole reply in memory meanwhile.
	s.wire, s.sdk = nil, nil
	s.record.forget()
	s.meter.release()
}
