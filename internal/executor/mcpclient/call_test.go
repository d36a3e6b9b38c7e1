package mcpclient

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

func TestACallGetsItsResultOrItsError(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol mcpserver.Protocol) {
		for _, plainJSON := range []bool{false, true} {
			server := mcpserver.Start(t, mcpserver.Options{Protocol: protocol, JSON: plainJSON})
			const arguments = `{"text":"héllo","z":12345678901234567890123,"a":1.10}`
			require.Equal(t, answered("send: héllo"), do(t, server, call(mcpserver.Send, arguments)))
			require.Equal(t, 1, server.Count(mcpserver.Send))
			assert.Equal(t, arguments, server.Executions(mcpserver.Send)[0].Arguments)

			assert.Equal(t, answered("read: "), do(t, server, call(mcpserver.Read, "")))
			assert.Equal(t, Result{Outcome: events.ToolAnswered, Text: "fail: no", ErrorType: events.MCPExecutionError},
				do(t, server, call(mcpserver.Fail, `{"text":"no"}`)))
			assert.Equal(t,
				Result{events.ToolAnswered, `unknown tool "absent"`, events.MCPProtocolError, jsonrpc.CodeInvalidParams},
				do(t, server, call("absent", "{}")))
			testkit.Until(t, "the sessions are closed", func() bool {
				for range server.MCP.Sessions() {
					return false
				}
				return true
			})
		}
	})
}

func TestACallNamesTheAgreedVersion(t *testing.T) {
	t.Parallel()
	for protocol, version := range map[mcpserver.Protocol]string{mcpserver.Stateless: "2026-07-28", mcpserver.Sessions: "2025-11-25"} {
		server := mcpserver.Start(t, mcpserver.Options{Protocol: protocol})
		assert.Contains(t, do(t, server, call(mcpserver.Headers, "")).Text, "Mcp-Protocol-Version: "+version)
	}
}

func TestAServerThatIgnoresAnUnknownMethodIsCalled(t *testing.T) {
	t.Parallel()
	for _, code := range []int{http.StatusOK, http.StatusAccepted, http.StatusNoContent} {
		for _, mediaType := range []string{"", "application/json", eventStream} {
			ignore := func(m *message) { m.reply(code, mediaType, "") }
			server := intercept(t, mcpserver.Options{Protocol: mcpserver.Sessions}, methodDiscover, ignore)
			require.Equal(t, answered("send: a"), do(t, server.Server, call(mcpserver.Send, `{"text":"a"}`)), "%d %s", code, mediaType)
			require.Equal(t, 1, server.Count(mcpserver.Send))
		}
	}
}

func TestArgumentsThatAreNoObjectAreNotSent(t *testing.T) {
	t.Parallel()
	server := mcpserver.Start(t, mcpserver.Options{})
	for _, arguments := range []string{`{"text":`, `[]`, `null`} {
		result := do(t, server, call(mcpserver.Send, arguments))
		assert.Equal(t, Result{events.ToolUnsent, "The arguments are not a JSON object.", events.MCPProtocolError, -32602}, result)
	}
	assert.Zero(t, server.Count(mcpserver.Send))
}

func TestACancelReachesTheTool(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol mcpserver.Protocol) {
		for _, plainJSON := range []bool{false, true} {
			server := mcpserver.Start(t, mcpserver.Options{Protocol: protocol, JSON: plainJSON})
			ctx, cancel := context.WithCancel(t.Context())
			done := clientFor(t, server.URL).start(ctx, at(server.URL), call(mcpserver.Send, `{"gate":"never"}`))
			execution := server.Await(t, mcpserver.Send, 1)
			cancel()
			testkit.Receive(t, "the tool's cancel", execution.Cancelled)
			assert.Equal(t, events.ToolBroken, testkit.Receive(t, "the result", done).Outcome)
		}
	})
}

func TestACallThatTakesTooLongIsCancelledAndUnanswered(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol mcpserver.Protocol) {
		server := mcpserver.Start(t, mcpserver.Options{Protocol: protocol})
		client := clientFor(t, server.URL)
		// On a slow machine the time may run out before the tool has begun, so it is doubled until that is not so.
		for client.config.Timeout = 250 * time.Millisecond; ; client.config.Timeout *= 2 {
			result := client.run(t, at(server.URL), call(mcpserver.Send, `{"gate":"never"}`))
			require.Equal(t, fmt.Sprintf("The MCP server gave no answer within %s.", client.config.Timeout), result.Text)
			if result.Outcome != events.ToolUnsent && server.Count(mcpserver.Send) > 0 {
				require.Equal(t, events.ToolUnanswered, result.Outcome)
				testkit.Receive(t, "the tool's cancel", server.Executions(mcpserver.Send)[0].Cancelled)
				return
			}
		}
	})
}

func TestABrokenCallIsNotSentAgain(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol mcpserver.Protocol) {
		// With plain JSON the connection breaks before any reply, which is when net/http would try again.
		for _, plainJSON := range []bool{false, true} {
			server := mcpserver.Start(t, mcpserver.Options{Protocol: protocol, JSON: plainJSON})
			access := &events.MCPAccess{URL: server.URL, Headers: map[string]string{"Idempotency-Key": "1"}}
			done := clientFor(t, server.URL).start(t.Context(), access, call(mcpserver.Send, `{"gate":"never"}`))
			server.Await(t, mcpserver.Send, 1)
			server.Host.DropAll()
			result := testkit.Receive(t, "the result", done)
			assert.Equal(t, events.ToolBroken, result.Outcome, result.Text)
			assert.Equal(t, 1, server.Count(mcpserver.Send))
		}
	})
}

func TestACallThatBreaksOverHTTP2MayHaveArrived(t *testing.T) {
	t.Parallel()
	server := mcpserver.Start(t, mcpserver.Options{JSON: true})
	secure := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, 2, r.ProtoMajor)
		server.Host.Mux.ServeHTTP(w, r)
	}))
	secure.EnableHTTP2 = true
	secure.StartTLS()
	defer secure.Close()
	s, err := clientFor(t, secure.URL).newSession(t.Context(), at(strings.Replace(server.URL, server.Host.URL, secure.URL, 1)))
	require.NoError(t, err)
	defer s.close()
	s.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	s.transport.TLSClientConfig.RootCAs.AddCert(secure.Certificate())

	done := make(chan Result, 1)
	go func() { done <- s.callTool(mcpserver.Send, `{"gate":"never"}`) }()
	server.Await(t, mcpserver.Send, 1)
	secure.CloseClientConnections()
	assert.Equal(t, events.ToolBroken, testkit.Receive(t, "the result", done).Outcome)
	assert.Equal(t, 1, server.Count(mcpserver.Send))
}

func TestAStreamThatTheServerClosesIsResumed(t *testing.T) {
	t.Parallel()
	server := intercept(t, mcpserver.Options{Protocol: mcpserver.Sessions, Resumable: true}, methodCall, func(m *message) { m.pass(m.w) })
	server.MCP.AddTool(&mcp.Tool{Name: "poll", InputSchema: json.RawMessage(mcpserver.Schema)},
		func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			request.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "later"}}}, nil
		})
	assert.Equal(t, answered("later"), do(t, server.Server, call("poll", "")))
	assert.EqualValues(t, 1, server.caught.Load())
}

func TestAToolThatWantsAnArgumentInAHeaderRunsOnce(t *testing.T) {
	t.Parallel()
	server := mcpserver.Start(t, mcpserver.Options{})
	const schema = `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`
	regions := make(chan string, 2)
	server.MCP.AddTool(&mcp.Tool{Name: "route", InputSchema: json.RawMessage(schema)},
		func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			regions <- request.Extra.Header.Get("Mcp-Param-Region")
			return &mcp.CallToolResult{}, nil
		})
	require.Equal(t, answered(""), do(t, server, call("route", `{"region":"north"}`)))
	require.Len(t, regions, 1)
	assert.Equal(t, "north", <-regions)
}

func TestOnlyARefusalByStatusLetsTheSDKSendACallAgain(t *testing.T) {
	t.Parallel()
	server := intercept(t, mcpserver.Options{}, methodCall, func(m *message) {
		m.answer(http.StatusOK, "error", `{"code":-32020,"message":"from further up"}`)
	})
	const schema = `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`
	server.MCP.AddTool(&mcp.Tool{Name: "route", InputSchema: json.RawMessage(schema)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{}, nil
		})
	assert.Equal(t, "from further up", do(t, server.Server, call("route", `{"region":"north"}`)).Text)
	assert.EqualValues(t, 1, server.caught.Load())
}

func TestAResultBecomesText(t *testing.T) {
	t.Parallel()
	const image = `{"type":"image","mimeType":"image/png","data":"AAAA"}`
	for _, c := range []struct{ result, text string }{
		{`{}`, ""},
		{`{"content":null}`, ""},
		{`{"content":[{"type":"text","text":"a"},{"type":"text","text":"b\u0000"}],"structuredContent":{"a":1}}`, "a\nb\x00"},
		{`{"content":[], "structuredContent": {"z": 1.10, "a": "<b>"}}`, `{"z":1.10,"a":"<b>"}`},
		{`{"content":[` + image + `],"structuredContent":[1]}`, "[1]\n[Left out: image image/png]"},
		{`{"content":[{"type":"audio","data":""},{"type":"hologram"}]}`, "[Left out: audio]\n[Left out: content of the unknown type hologram]"},
		{`{"content":[{"type":"resource","resource":{"uri":"file:///a","text":"inside"}}]}`, "inside"},
		{`{"content":[{"type":"resource","resource":{"uri":"file:///a","blob":"AAAA"}}]}`, "[Left out: binary resource file:///a]"},
		{`{"content":[{"type":"resource_link","uri":"file:///a","name":"notes"}]}`, "[Link: notes file:///a]"},
		{"{\"content\":[{\"type\":\"text\",\"text\":\"a\xff\\ud800\"}]}", "a\uFFFD\uFFFD"},
		{"{\"structuredContent\":\"a\xff\"}", "\"a\uFFFD\""},
	} {
		assert.Equal(t, answered(c.text), do(t, answering(t, methodCall, c.result), call("any", "")), c.result)
	}
}

func TestALongResultIsCutBetweenCharacters(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol mcpserver.Protocol) {
		server := mcpserver.Start(t, mcpserver.Options{Protocol: protocol})
		large := func(text string, times int) Result {
			return do(t, server, call(mcpserver.Large, fmt.Sprintf(`{"text":%q,"repeat":%d}`, text, times)))
		}
		assert.Equal(t, answered(strings.Repeat("a", testMaxResult)), large("a", testMaxResult))

		result := large("😀", 20_000)
		start, note, _ := strings.Cut(result.Text, "\n")
		assert.Equal(t, answered(result.Text), result)
		assert.Equal(t, "[This text was cut: it had 80000 bytes, and the limit is 4096.]", note)
		assert.Equal(t, strings.Repeat("😀", (testMaxResult-len(note)-1)/4), start)
	})
}

func FuzzReadResult(f *testing.F) {
	f.Add([]byte(`{"content":[{"type":"text","text":"a"},{"type":"resource","resource":{"text":"b"}}],"structuredContent":{},"isError":true}`))
	f.Add([]byte(`{"resultType":"input_required","content":null}`))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		result := readResult(encoded)
		require.Contains(t, []events.ToolOutcome{events.ToolAnswered, events.ToolUnanswered}, result.Outcome)
		require.True(t, result.ErrorType == "" || result.Text != "", "an error has no message")
		text := (&redactor{}).fit(result.Text, 128)
		require.True(t, utf8.ValidString(text) && len(text) <= 128, "%q", text)
	})
}
