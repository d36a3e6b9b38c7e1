package mcpclient

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/mcpallow"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

const testMaxResult = 4 << 10

func clientFor(t testing.TB, allowed ...string) *Client {
	allow, err := mcpallow.Parse(allowed)
	require.NoError(t, err)
	return New(Config{Allow: allow, Timeout: testkit.WaitTimeout, MaxResultBytes: testMaxResult})
}

func at(url string) *events.MCPAccess { return &events.MCPAccess{URL: url} }

func call(tool, arguments string) events.ToolTask {
	return events.ToolTask{Name: tool, Arguments: arguments}
}

// start does a task in the background. Its result comes once the session is closed too.
func (c *Client) start(ctx context.Context, access *events.MCPAccess, task events.ToolTask) <-chan Result {
	done := make(chan Result, 1)
	go func() {
		var result Result
		c.Do(ctx, access, task, func(reported Result) { result = reported })
		done <- result
	}()
	return done
}

func (c *Client) run(t testing.TB, access *events.MCPAccess, task events.ToolTask) Result {
	return testkit.Receive(t, "the task's result", c.start(t.Context(), access, task))
}

// do does a task on a server that is allowed.
func do(t testing.TB, server *mcpserver.Server, task events.ToolTask) Result {
	return clientFor(t, server.URL).run(t, at(server.URL), task)
}

func answered(text string) Result { return Result{Outcome: events.ToolAnswered, Text: text} }

func toolsOf(t testing.TB, result Result) (tools []events.MCPTool) {
	require.Equal(t, answered(result.Text), result)
	require.NoError(t, json.Unmarshal([]byte(result.Text), &tools))
	return tools
}

// inEachProtocol runs a test against each generation of MCP, in parallel.
func inEachProtocol(t *testing.T, test func(*testing.T, mcpserver.Protocol)) {
	t.Parallel()
	for _, protocol := range mcpserver.Protocols() {
		t.Run(string(protocol), func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

// A message is a JSON-RPC request that an interceptor has caught.
type message struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`

	w    http.ResponseWriter
	r    *http.Request
	next http.Handler
}

// pass lets the server handle the message, and write to w.
func (m *message) pass(w http.ResponseWriter) { m.next.ServeHTTP(w, m.r) }

func (m *message) reply(status int, mediaType, body string) {
	m.w.Header().Set("Content-Type", mediaType)
	m.w.WriteHeader(status)
	_, _ = io.WriteString(m.w, body) // the client may hang up on it
	_ = http.NewResponseController(m.w).Flush()
}

// answer replies with a JSON-RPC response that has this field.
func (m *message) answer(status int, field, value string) {
	m.reply(status, "application/json", fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%q:%s}`, m.ID, field, value))
}

// An interceptor stands in front of a real server, and handles the messages of one method itself.
type interceptor struct {
	*mcpserver.Server
	caught atomic.Int64
}

func intercept(t testing.TB, options mcpserver.Options, method string, handle func(*message)) *interceptor {
	i := &interceptor{}
	options.Wrap = func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // the server refuses a body that is cut
			r.Body = io.NopCloser(bytes.NewReader(body))
			m := &message{w: w, r: r, next: next}
			if json.Unmarshal(body, m) != nil || m.Method != method {
				m.pass(w)
				return
			}
			i.caught.Add(1)
			handle(m)
		})
	}
	i.Server = mcpserver.Start(t, options)
	return i
}

// answering returns a server that gives this result for a method.
func answering(t testing.TB, method, result string) *mcpserver.Server {
	return intercept(t, mcpserver.Options{}, method, func(m *message) { m.answer(http.StatusOK, "result", result) }).Server
}
