package rig

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/sse"
	"respool/internal/testkit"
)

// A Client makes plain HTTP calls, and fails its test when one cannot be made.
type Client struct {
	URL    string
	Header http.Header
	T      testing.TB
}

// With returns a client that sends one more header.
func (c *Client) With(name, value string) *Client {
	header := http.Header{}
	for name, values := range c.Header {
		header[name] = values
	}
	header.Set(name, value)
	return &Client{URL: c.URL, Header: header, T: c.T}
}

// For returns the same client for a subtest.
func (c *Client) For(t testing.TB) *Client { return &Client{URL: c.URL, Header: c.Header, T: t} }

// Open sends a request whose body is JSON text.
func (c *Client) Open(ctx context.Context, method, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.Header != nil {
		request.Header, request.Host = c.Header, c.Header.Get("Host")
	}
	request.Close = true // a kept connection may be to a process that has since been killed
	return http.DefaultClient.Do(request)
}

// A Reply is a whole HTTP reply.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
}

// A Fault is the inside of an error envelope.
type Fault struct {
	Type, Code, Param, Message string
}

// Fault reads the reply as an error.
func (r Reply) Fault() Fault {
	var envelope struct{ Error Fault }
	_ = json.Unmarshal(r.Body, &envelope) // an empty Fault fails the caller's assertion
	return envelope.Error
}

// Do makes a call.
func (c *Client) Do(method, path, body string) Reply {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), testkit.WaitTimeout)
	defer cancel()
	reply, err := c.Open(ctx, method, path, body)
	require.NoError(c.T, err)
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	require.NoError(c.T, err)
	return Reply{reply.StatusCode, reply.Header, data}
}

// OK makes a call that must succeed, and decodes its reply.
func OK[T any](c *Client, method, path, body string) (value T) {
	c.T.Helper()
	reply := c.Do(method, path, body)
	require.Equal(c.T, http.StatusOK, reply.Status, "%.2000s", reply.Body)
	require.NoError(c.T, json.Unmarshal(reply.Body, &value))
	return value
}

// Ask writes a Responses request for the scripted engine. Each field is JSON text, as `"stream":true`.
func Ask(input string, fields ...string) string {
	required := fmt.Sprintf(`"model":%q,"input":%s`, testkit.Model, events.JSON(input))
	return "{" + strings.Join(append([]string{required}, fields...), ",") + "}"
}

// Create posts an unstreamed request.
func (c *Client) Create(body string) *events.Response {
	c.T.Helper()
	return OK[*events.Response](c, http.MethodPost, "/v1/responses", body)
}

// Get fetches a response.
func (c *Client) Get(id string) *events.Response {
	c.T.Helper()
	return OK[*events.Response](c, http.MethodGet, "/v1/responses/"+id, "")
}

// Settled polls until a response has ended. Unlike a stream, polling does not count as a reader of the response.
func (c *Client) Settled(id string) (response *events.Response) {
	c.T.Helper()
	testkit.Until(c.T, id+" has ended", func() bool {
		response = c.Get(id)
		return response.Status.Ended()
	})
	return response
}

// A Stream is an open Responses stream.
type Stream struct {
	// Seen is the events so far.
	Seen []events.Event

	t      testing.TB
	body   io.Closer
	reader *sse.Reader
}

func (c *Client) stream(method, path, body string) *Stream {
	c.T.Helper()
	ctx, cancel := context.WithTimeout(c.T.Context(), testkit.WaitTimeout)
	c.T.Cleanup(cancel)
	reply, err := c.Open(ctx, method, path, body) //nolint:bodyclose // the stream closes it
	require.NoError(c.T, err)
	require.Equal(c.T, http.StatusOK, reply.StatusCode)
	return &Stream{t: c.T, body: reply.Body, reader: sse.NewReader(reply.Body)}
}

// Stream posts a request that has stream:true.
func (c *Client) Stream(body string) *Stream {
	c.T.Helper()
	return c.stream(http.MethodPost, "/v1/responses", body)
}

// Replay reads a response from its start.
func (c *Client) Replay(id string) *Stream {
	c.T.Helper()
	return c.stream(http.MethodGet, "/v1/responses/"+id+"?stream=true", "")
}

// Resume hangs up on a stream, and continues it through this client from the next event.
func (c *Client) Resume(earlier *Stream) *Stream {
	c.T.Helper()
	earlier.Close()
	s := c.stream(http.MethodGet, fmt.Sprintf("/v1/responses/%s?stream=true&starting_after=%d", earlier.ID(), len(earlier.Seen)-1), "")
	s.Seen = slices.Clone(earlier.Seen)
	return s
}

// Close hangs up.
func (s *Stream) Close() { _ = s.body.Close() }

// Next reads one event of the log. It returns io.EOF at a clean end.
func (s *Stream) Next() (events.Event, error) {
	for {
		frame, err := s.reader.Next()
		if err != nil {
			return events.Event{}, err
		}
		if frame.Name != "keepalive" && string(frame.Data) != sse.Done {
			s.Seen = append(s.Seen, events.Event{Sequence: len(s.Seen), Type: events.EventType(frame.Name), Data: slices.Clone(frame.Data)})
			return s.Seen[len(s.Seen)-1], nil
		}
	}
}

// Until reads up to the next event of a type.
func (s *Stream) Until(kind events.EventType) *Stream {
	s.t.Helper()
	for {
		event, err := s.Next()
		require.NoError(s.t, err, "the stream ended before %s", kind)
		if event.Type == kind {
			return s
		}
	}
}

// ID is the response's id.
func (s *Stream) ID() string {
	s.t.Helper()
	if len(s.Seen) == 0 {
		s.Until(events.ResponseCreated)
	}
	created, err := s.Seen[0].Payload()
	require.NoError(s.t, err)
	return created.Response.ID
}

// End reads the rest, checks the whole log, and returns the response that it ends with.
func (s *Stream) End() *events.Response {
	s.t.Helper()
	defer s.Close()
	for {
		_, err := s.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(s.t, err)
	}
	response, err := testkit.CheckLog(s.Seen)
	require.NoError(s.t, err)
	return response
}
