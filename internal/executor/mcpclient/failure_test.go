package mcpclient

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

const eventStream = "text/event-stream"

func status(code int) func(*message) {
	return func(m *message) { m.reply(code, "text/plain", "because") }
}

// endless writes an answer that never ends.
func endless(w io.Writer) {
	for block := []byte(strings.Repeat("a", 64<<10)); ; {
		if _, err := w.Write(block); err != nil {
			return
		}
	}
}

func TestTheOutcomeSaysOnlyWhatIsKnown(t *testing.T) {
	t.Parallel()
	const none = events.CodeNoAnswer
	for name, c := range map[string]struct {
		handle  func(*message)
		outcome events.ToolOutcome
		code    int
		text    string
	}{
		"too many requests": {status(429), events.ToolUnsent, 429, "HTTP 429 Too Many Requests: because"},
		"forbidden":         {status(403), events.ToolAnswered, 403, "HTTP 403 Forbidden: because"},
		"server's fault":    {status(500), events.ToolAnswered, 500, "HTTP 500"},
		"proxy's timeout":   {status(408), events.ToolBroken, 408, "HTTP 408"},
		"bad gateway":       {status(502), events.ToolBroken, 502, "HTTP 502"},
		"unavailable":       {status(503), events.ToolBroken, 503, "HTTP 503"},
		"gateway timeout":   {status(504), events.ToolBroken, 504, "HTTP 504"},
		"error under a status": {
			func(m *message) { m.answer(400, "error", `{"code":-32602,"message":"no such region"}`) }, events.ToolAnswered, -32602, "no such region",
		},
		"error with one of the SDK's own codes": {
			func(m *message) { m.answer(200, "error", `{"code":-32004,"message":"over quota"}`) }, events.ToolAnswered, -32004, "over quota",
		},
		"see other": {
			func(m *message) { http.Redirect(m.w, m.r, m.r.URL.Path, http.StatusSeeOther) }, events.ToolUnanswered, 303, "Only a 307 or a 308",
		},
		"hang-up": {func(*message) { panic(http.ErrAbortHandler) }, events.ToolBroken, none, "connection to the MCP server broke"},
		"cut body": {
			func(m *message) {
				m.reply(200, "application/json", `{"jsonrpc":`)
				panic(http.ErrAbortHandler)
			},
			events.ToolBroken, none, "connection to the MCP server broke",
		},
		"empty stream": {func(m *message) { m.reply(200, eventStream, ": hello\n\n") }, events.ToolBroken, none, "ended before its answer"},
		"refused resumption": {
			func(m *message) { m.reply(200, eventStream, "id: gone\nretry: 1\n\n") }, events.ToolBroken, none, "ended before its answer",
		},
		"no JSON":      {func(m *message) { m.reply(200, "application/json", "hello") }, events.ToolUnanswered, none, "could not be read"},
		"bad event":    {func(m *message) { m.reply(200, eventStream, "data: hello\n\n") }, events.ToolUnanswered, none, "could not be read"},
		"a page":       {func(m *message) { m.reply(200, "text/html", "<p>") }, events.ToolUnanswered, none, "text/html"},
		"wrong result": {func(m *message) { m.answer(200, "result", `{"content":"a"}`) }, events.ToolUnanswered, none, "not a list"},
		"a task":       {func(m *message) { m.answer(200, "result", `{"resultType":"task"}`) }, events.ToolUnanswered, none, `"task"`},
		"asks for input": {
			func(m *message) { m.answer(200, "result", `{"resultType":"input_required","requestState":"again"}`) },
			events.ToolAnswered, none, "asks its client for more input",
		},
	} {
		for _, protocol := range []mcpserver.Protocol{mcpserver.Stateless, mcpserver.Sessions} {
			t.Run(name+"/"+string(protocol), func(t *testing.T) {
				server := intercept(t, mcpserver.Options{Protocol: protocol}, methodCall, c.handle)
				result := do(t, server.Server, call(mcpserver.Send, ""))
				errorType := events.MCPProtocolError
				if c.code > 0 {
					errorType = events.MCPHTTPError
				}
				assert.Equal(t, Result{c.outcome, result.Text, errorType, c.code}, result)
				assert.Contains(t, result.Text, c.text)
				assert.EqualValues(t, 1, server.caught.Load(), "the call must be sent once")
			})
		}
	}
}

func TestALostSessionLeavesTheCallUnsent(t *testing.T) {
	t.Parallel()
	server := intercept(t, mcpserver.Options{Protocol: mcpserver.Sessions}, methodCall, func(m *message) {
		m.r.Header.Set("Mcp-Session-Id", "forgotten")
		m.pass(m.w)
	})
	result := do(t, server.Server, call(mcpserver.Send, ""))
	assert.Equal(t, Result{events.ToolUnsent, result.Text, events.MCPHTTPError, 404}, result)
	assert.EqualValues(t, 1, server.caught.Load())
	assert.Zero(t, server.Count(mcpserver.Send))
}

func TestWhatFailsBeforeTheCallLeavesItUnsent(t *testing.T) {
	t.Parallel()
	host := mcpserver.NewHost(t)
	host.Mux.HandleFunc("/locked", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "bad token", http.StatusUnauthorized) })
	host.Mux.HandleFunc("/proxy", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	host.Mux.HandleFunc("/rude", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	gone, untrusted := httptest.NewServer(nil), httptest.NewTLSServer(nil)
	gone.Close()
	defer untrusted.Close()

	client := clientFor(t, host.URL, gone.URL, untrusted.URL)
	for url, text := range map[string]string{
		host.URL + "/locked": "The MCP server answered HTTP 401 Unauthorized: bad token",
		host.URL + "/proxy":  "The MCP server answered HTTP 502 Bad Gateway.",
		host.URL + "/absent": "The MCP server answered HTTP 404 Not Found",
		host.URL + "/rude":   "The connection to the MCP server broke",
		gone.URL:             "The MCP server could not be reached: dial tcp",
		untrusted.URL:        "The MCP server could not be reached: tls:",
		"http://[":           "not valid",
	} {
		for _, task := range []events.ToolTask{{}, call(mcpserver.Send, "")} {
			result := client.run(t, at(url), task)
			assert.Equal(t, events.ToolUnsent, result.Outcome, url)
			assert.Contains(t, result.Text, text)
			assert.NotEmpty(t, result.ErrorType)
		}
	}
}

func TestACancelDuringTheHandshakeLeavesTheCallUnsent(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	server := intercept(t, mcpserver.Options{Protocol: mcpserver.Sessions}, methodInitialize, func(m *message) {
		cancel()
		<-m.r.Context().Done()
	})
	done := clientFor(t, server.URL).start(ctx, at(server.URL), call(mcpserver.Send, ""))
	assert.Equal(t, events.ToolUnsent, testkit.Receive(t, "the result", done).Outcome)
}

func TestAReplyThatNeverEndsIsGivenUp(t *testing.T) {
	t.Parallel()
	for name, handle := range map[string]func(*message){
		"an event that could be resumed": func(m *message) {
			m.reply(200, eventStream, "id: 1\nretry: 1\n\ndata: ")
			endless(m.w)
		},
		"compressed JSON": func(m *message) {
			m.w.Header().Set("Content-Encoding", "gzip")
			m.reply(200, "application/json", "")
			packer, _ := gzip.NewWriterLevel(m.w, gzip.BestSpeed) // the level is valid
			endless(packer)
		},
	} {
		server := intercept(t, mcpserver.Options{Protocol: mcpserver.Sessions}, methodCall, handle)
		client := clientFor(t, server.URL)
		result := client.run(t, at(server.URL), call(mcpserver.Send, ""))
		assert.Equal(t, noAnswer(events.ToolUnanswered, "The MCP server's reply was not read: it is larger than 16 MiB."), result, name)
		for _, tier := range client.tiers {
			assert.Empty(t, tier.tokens, "a token was not returned")
		}
	}
}

func TestALargeReplyWaitsForATokenAndASmallOneDoesNot(t *testing.T) {
	t.Parallel()
	server := mcpserver.Start(t, mcpserver.Options{})
	client := clientFor(t, server.URL)
	middle, top := make(chan struct{}, 1), make(chan struct{}, 1)
	client.tiers = []tier{{above: 16 << 10, tokens: middle}, {above: 64 << 10, tokens: top}}
	top <- struct{}{}
	large := func(bytes int) <-chan Result {
		return client.start(t.Context(), at(server.URL), call(mcpserver.Large, fmt.Sprintf(`{"text":"a","repeat":%d}`, bytes)))
	}

	waiting := large(100 << 10)
	testkit.Until(t, "the large reply has its first token", func() bool { return len(middle) == 1 })
	require.Equal(t, answered("aaa"), testkit.Receive(t, "a small result", large(3)))
	require.Empty(t, waiting)

	<-top
	assert.Contains(t, testkit.Receive(t, "the large result", waiting).Text, "it had 102400 bytes")
	assert.Empty(t, middle)
	assert.Empty(t, top)
}
