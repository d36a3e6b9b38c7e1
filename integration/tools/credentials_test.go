package tools

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

// The credentials. Nothing else in a deployment looks like one.
const (
	token    = "token-zq81vx"
	header   = "header-zq82vx"
	inQuery  = "query-zq83vx"
	password = "password-zq84vx"
)

// A tape gathers text from several goroutines.
type tape struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *tape) add(parts ...any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprintln(&t.text, parts...)
}

func (t *tape) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

// overhear records a fleet's messages, and every reply on its NATS.
func (s *scene) overhear() *tape {
	conn, err := nats.Connect(s.NATSURL)
	require.NoError(s.t, err)
	s.t.Cleanup(conn.Close)
	heard := &tape{}
	for _, subject := range []string{s.Namespace + ".>", nats.InboxPrefix + ">"} {
		_, err := conn.Subscribe(subject, func(m *nats.Msg) { heard.add(m.Subject, m.Header, string(m.Data)) })
		require.NoError(s.t, err)
	}
	require.NoError(s.t, conn.Flush())
	return heard
}

// dump returns every value of every table. A packed one comes unpacked too.
func (s *scene) dump() string {
	ctx := s.t.Context()
	conn, err := pgx.Connect(ctx, s.DatabaseURL)
	require.NoError(s.t, err)
	defer conn.Close(ctx)
	unzstd, err := zstd.NewReader(nil)
	require.NoError(s.t, err)
	defer unzstd.Close()

	var all tape
	tables := testkit.Query[[]string](s.t, s.DatabaseURL, "SELECT array_agg(tablename) FROM pg_tables WHERE schemaname = 'public'")
	for _, table := range tables {
		rows, _ := conn.Query(ctx, "SELECT * FROM "+pgx.Identifier{table}.Sanitize()) // rows.Err has the error too
		for rows.Next() {
			values, err := rows.Values()
			require.NoError(s.t, err)
			for _, value := range values {
				all.add(fmt.Sprintf("%s", value))
				if packed, isBytes := value.([]byte); isBytes && len(packed) > 0 {
					all.add(unpack(packed, unzstd))
				}
			}
		}
		require.NoError(s.t, rows.Err())
	}
	return all.String()
}

// unpack goes by a column's first byte. It returns nothing for one that only begins like a packed column, as a digest may.
func unpack(column []byte, unzstd *zstd.Decoder) string {
	var plain []byte
	switch body := column[1:]; column[0] {
	case 1, 3:
		plain, _ = unzstd.DecodeAll(body, nil)
	case 2:
		if size, err := s2.DecodedLen(body); err == nil && size < 1<<20 {
			plain, _ = s2.Decode(nil, body)
		}
	}
	return string(plain)
}

func TestACredentialReachesOnlyItsServer(t *testing.T) {
	t.Parallel()
	const trace = "0123456789abcdef0123456789abcdef"
	s := newScene(t)
	var spans, replies tape
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a cut body is recorded as it is
		spans.add(string(body))
	}))
	t.Cleanup(collector.Close)
	messages := s.overhear()
	serve := rig.Launch(t, []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=50"},
		s.Args("serve", s.serveFlags("--log-level", "debug")...)...)
	serve.AwaitReady()

	// One server repeats its headers in a result. The other refuses the handshake, and repeats all that it was sent.
	server := s.host.Add(mcpserver.Options{Protocol: mcpserver.Sessions})
	s.host.Mux.HandleFunc("/locked", func(w http.ResponseWriter, r *http.Request) {
		_, sentPassword, _ := r.BasicAuth()
		http.Error(w, fmt.Sprint("refused ", r.URL, " ", sentPassword, " ", r.Header), http.StatusUnauthorized)
	})
	headers := fmt.Sprintf(`"headers":{"X-Team":%q}`, header)
	locked := strings.Replace(s.host.URL, "://", "://ann:"+password+"@", 1) + "/locked?key=" + inQuery
	refused := serve.Create(ask(nil, tool(locked, headers), background)).ID
	plan := []round{{quick(mcpserver.Headers, "")}, {held(mcpserver.Send, "a")}}
	id := serve.With("traceparent", "00-"+trace+"-0123456789abcdef-01").
		Create(ask(plan, tool(server.URL+"?key="+inQuery, headers, fmt.Sprintf(`"authorization":%q`, token)), background)).ID

	sent := server.Await(t, mcpserver.Send, 1).Header
	require.Equal(t, "Bearer "+token, sent.Get("Authorization"))
	require.Equal(t, header, sent.Get("X-Team"))
	assert.Contains(t, sent.Get("traceparent"), trace)
	readRoutes := func() {
		for _, path := range []string{"", "/" + id, "/" + id + "/input_items", "/" + refused} {
			reply := serve.Do(http.MethodGet, "/v1/responses"+path, "")
			require.Equal(t, http.StatusOK, reply.Status, path)
			replies.add(reply.Header, string(reply.Body))
		}
	}
	readRoutes()
	during := s.dump()

	server.Release(gate)
	for _, id := range []string{id, refused} {
		stream := serve.Replay(id)
		stream.End()
		for _, event := range stream.Seen {
			replies.add(string(event.Data))
		}
		replies.add(string(serve.Do(http.MethodGet, "/v1/responses/"+id+"/audit", "").Body), s.Run("audit", id))
	}
	readRoutes()
	require.Equal(t, events.Completed, serve.Get(id).Status)
	require.Contains(t, serve.Get(refused).Error.Message, "HTTP 401 Unauthorized: refused /locked[redacted] [redacted]")
	assert.Zero(t, testkit.Query[int](t, s.DatabaseURL, "SELECT count(tool_access) FROM live"), "the encrypted copy outlives the response")
	s.requireCleanAudit()
	serve.Stop()

	var prompts tape
	for _, call := range s.engine.Calls() {
		prompts.add(call.Header, string(call.Body))
	}
	// Each place must have its proof, which shows that the test has really looked there.
	const echo = "X-Team: [redacted]"
	for place, c := range map[string]struct{ text, proof string }{
		"replies":                 {replies.String(), echo},
		"NATS":                    {messages.String(), echo},
		"the engine's requests":   {prompts.String(), echo},
		"the database, meanwhile": {during, echo},
		"the database, after":     {s.dump(), string(events.MCPCallCompleted)},
		"the log":                 {serve.Log(), "an MCP server gave no answer"},
		"spans":                   {spans.String(), "respool.mcp_call"},
	} {
		assert.True(t, strings.Contains(c.text, c.proof), "%s should have %q", place, c.proof)
		for _, secret := range []string{token, header, inQuery, password, base64.StdEncoding.EncodeToString([]byte("ann:" + password))} {
			assert.False(t, strings.Contains(c.text, secret), "%s has %q", place, secret)
		}
	}
}
