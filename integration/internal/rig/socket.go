package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
)

// A Socket is an open WebSocket. It fails its test when it cannot do as it is told.
type Socket struct {
	Conn *websocket.Conn

	t testing.TB
	// unread has the messages that arrived while the test was reading another lane.
	unread map[string][]Message
	// logs has the committed events of each lane's latest response, without their stream_id.
	logs map[string][]events.Event
}

// A Message is what a server sends on a socket.
type Message struct {
	Raw        []byte           `json:"-"`
	Type       events.EventType `json:"type"`
	StreamID   string           `json:"stream_id"`
	Sequence   int              `json:"sequence_number"`
	Response   *events.Response `json:"response"`
	ResponseID string           `json:"response_id"`
	Status     int              `json:"status"`
	Error      Fault            `json:"error"`
	Steer      struct {
		ID                 string          `json:"id"`
		PreviousResponseID string          `json:"previous_response_id"`
		Input              json.RawMessage `json:"input"`
	} `json:"steer"`
	Reason        string          `json:"reason"`
	RequiredInput json.RawMessage `json:"required_input"`
}

// TryDial opens a socket. If the server refuses, the socket is nil and the reply says why.
func (c *Client) TryDial() (*Socket, Reply) {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), testkit.WaitTimeout)
	defer cancel()
	options := &websocket.DialOptions{HTTPHeader: c.Header, Host: c.Header.Get("Host")}
	conn, reply, err := websocket.Dial(ctx, c.URL+"/v1/responses", options) //nolint:bodyclose // the library closes it
	require.NotNil(c.T, reply, "%v", err)
	if err != nil {
		body, err := io.ReadAll(reply.Body)
		require.NoError(c.T, err)
		return nil, Reply{reply.StatusCode, reply.Header, body}
	}
	conn.SetReadLimit(-1)
	c.T.Cleanup(func() { _ = conn.CloseNow() })
	socket := &Socket{Conn: conn, t: c.T, unread: map[string][]Message{}, logs: map[string][]events.Event{}}
	return socket, Reply{Status: http.StatusSwitchingProtocols, Header: reply.Header}
}

// Dial opens a socket.
func (c *Client) Dial() *Socket {
	c.T.Helper()
	socket, reply := c.TryDial()
	require.NotNil(c.T, socket, "%d %s", reply.Status, reply.Body)
	return socket
}

// Send sends a text message.
func (s *Socket) Send(text string) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), testkit.WaitTimeout)
	defer cancel()
	require.NoError(s.t, s.Conn.Write(ctx, websocket.MessageText, []byte(text)))
}

// Create sends a request, as Ask writes it, for a lane. The default lane is "".
func (s *Socket) Create(lane, body string) {
	s.t.Helper()
	head := `{"type":"response.create",`
	if lane != "" {
		head += fmt.Sprintf(`"stream_id":%q,`, lane)
	}
	s.Send(head + body[1:])
}

// read files the next message under its lane.
func (s *Socket) read(ctx context.Context) error {
	s.t.Helper()
	kind, data, err := s.Conn.Read(ctx)
	if err != nil {
		return err
	}
	require.Equal(s.t, websocket.MessageText, kind)
	message := Message{Raw: data}
	require.NoError(s.t, json.Unmarshal(data, &message), "%.2000s", data)
	s.unread[message.StreamID] = append(s.unread[message.StreamID], message)
	return nil
}

// Next returns a lane's next message.
func (s *Socket) Next(lane string) Message {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), testkit.WaitTimeout)
	defer cancel()
	for len(s.unread[lane]) == 0 {
		require.NoError(s.t, s.read(ctx))
	}
	message := s.unread[lane][0]
	s.unread[lane] = s.unread[lane][1:]
	if message.Type == events.ResponseCreated {
		s.logs[lane] = nil
	}
	if message.isCommitted() {
		data := bytes.Replace(message.Raw, fmt.Appendf(nil, `,"stream_id":%q}`, lane), []byte("}"), 1)
		s.logs[lane] = append(s.logs[lane], events.Event{Sequence: message.Sequence, Type: message.Type, Data: data})
	}
	return message
}

func (m *Message) isCommitted() bool {
	return !slices.Contains([]events.EventType{
		"error", "keepalive", "response.steer.accepted", "response.steer.pending", "response.steer.failed",
		"response.interrupt.accepted", "response.interrupt.failed",
	}, m.Type)
}

// until reads a lane up to a message that is wanted. It passes over only heartbeats, and events that do not end a log.
func (s *Socket) until(lane string, wanted func(events.EventType) bool) Message {
	s.t.Helper()
	// Heartbeats would keep a wait for each single message from ever timing out.
	deadline := time.Now().Add(testkit.WaitTimeout)
	for {
		require.True(s.t, time.Now().Before(deadline), "timed out on the lane %q", lane)
		message := s.Next(lane)
		if wanted(message.Type) {
			return message
		}
		canPass := message.Type == "keepalive" || message.isCommitted() && !message.Type.Terminal()
		require.True(s.t, canPass, "unexpected message: %.2000s", message.Raw)
	}
}

// Until reads a lane up to its next message of a type.
func (s *Socket) Until(lane string, kind events.EventType) Message {
	s.t.Helper()
	return s.until(lane, func(next events.EventType) bool { return next == kind })
}

// End reads the rest of a lane's response, checks its whole log, and returns the response that it ends with.
func (s *Socket) End(lane string) *events.Response {
	s.t.Helper()
	s.until(lane, events.EventType.Terminal)
	response, err := testkit.CheckLog(s.logs[lane])
	require.NoError(s.t, err)
	return response
}

// Run creates a response, and returns it when it has ended.
func (s *Socket) Run(lane, body string) *events.Response {
	s.t.Helper()
	s.Create(lane, body)
	return s.End(lane)
}

// Stream returns what has been read of a lane's latest response, for Client.Resume.
func (s *Socket) Stream(lane string) *Stream {
	return &Stream{t: s.t, Seen: s.logs[lane], body: http.NoBody}
}

// Closed reads until the server closes the socket, and returns the close code. Next still returns the messages before that.
func (s *Socket) Closed() websocket.StatusCode {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), testkit.WaitTimeout)
	defer cancel()
	for {
		if err := s.read(ctx); err != nil {
			require.NotErrorIs(s.t, err, context.DeadlineExceeded)
			return websocket.CloseStatus(err)
		}
	}
}
