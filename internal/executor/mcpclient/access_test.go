package mcpclient

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit/mcpserver"
)

const (
	token    = "tok/en+<5fa1>"
	custom   = "custom-77c3"
	inQuery  = "query 90d2"
	password = "pass-4be8"
)

func withCredentials(address string) *events.MCPAccess {
	return &events.MCPAccess{
		URL:     address + "?k=" + url.QueryEscape(inQuery),
		Headers: map[string]string{"Authorization": "Bearer " + token, "x-custom": custom, "X-Version": "2", "Accept": "text/plain"},
	}
}

func assertNoCredential(t *testing.T, text string) {
	t.Helper()
	for _, part := range []string{"5fa1", "77c3", "90d2", "4be8"} {
		assert.NotContains(t, text, part)
	}
}

// A spy notes the URL and the headers of each request to a server.
type spy struct {
	mu   sync.Mutex
	seen strings.Builder
}

func (s *spy) wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		fmt.Fprintln(&s.seen, r.URL, r.Header)
		s.mu.Unlock()
		next.ServeHTTP(w, r)
	})
}

func (s *spy) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen.String()
}

// redirect repeats the query, as most servers do.
func redirect(host *mcpserver.Host, path, to string) string {
	host.Mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, to+"?"+r.URL.RawQuery, http.StatusTemporaryRedirect)
	})
	return host.URL + path
}

func TestCredentialsReachTheServer(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol mcpserver.Protocol) {
		var seen spy
		server := mcpserver.Start(t, mcpserver.Options{Protocol: protocol, Wrap: seen.wrap})
		require.Equal(t, answered("read: "), clientFor(t, server.URL).run(t, withCredentials(server.URL), call(mcpserver.Read, "")))
		assert.Contains(t, seen.String(), "?k=query+90d2")
		for request := range strings.Lines(seen.String()) {
			assert.Contains(t, request, "Authorization:[Bearer "+token+"]")
			assert.Contains(t, request, "X-Custom:["+custom+"]")
			assert.NotContains(t, request, "text/plain")
		}
	})
}

func TestAURLsUserBecomesBasicAuthentication(t *testing.T) {
	t.Parallel()
	server := mcpserver.Start(t, mcpserver.Options{})
	access := at(strings.Replace(server.URL, "://", "://ann:"+password+"@", 1))
	client := clientFor(t, server.URL)
	assert.Contains(t, client.run(t, access, call(mcpserver.Headers, "")).Text, "Authorization: [redacted]\r\n")
	sent := server.Executions(mcpserver.Headers)[0].Header.Get("Authorization")
	assert.Equal(t, "Basic "+base64.StdEncoding.EncodeToString([]byte("ann:"+password)), sent)
	assert.Equal(t, answered("read: [redacted]"), client.run(t, access, call(mcpserver.Read, `{"text":"`+password+`"}`)))
}

func TestWhatAServerRepeatsIsRedacted(t *testing.T) {
	t.Parallel()
	all := fmt.Sprint("2 ", token, " ", custom, " ", inQuery, " ", url.QueryEscape(token))
	quoted := string(events.JSON(all))
	const clean = "2 [redacted] [redacted] [redacted] [redacted]"
	run := func(server *mcpserver.Server, task events.ToolTask) string {
		text := clientFor(t, server.URL).run(t, withCredentials(server.URL), task).Text
		assertNoCredential(t, text)
		return text
	}
	failing := func(handle func(*message)) string {
		return run(intercept(t, mcpserver.Options{}, methodCall, handle).Server, call("any", ""))
	}

	server := mcpserver.Start(t, mcpserver.Options{})
	assert.Contains(t, run(server, call(mcpserver.Headers, "")), "Authorization: [redacted]\r\n")
	assert.Equal(t, "fail: "+clean, run(server, call(mcpserver.Fail, `{"text":`+quoted+`}`)))
	assert.Equal(t, `["[redacted]"]`, run(answering(t, methodCall, `{"structuredContent":["tok/en+\u003c5fa1\u003e"]}`), call("any", "")))
	assert.Equal(t, clean, failing(func(m *message) { m.answer(200, "error", `{"code":1,"message":`+quoted+`}`) }))
	assert.Contains(t, failing(func(m *message) { m.reply(401, "text/plain", all) }), clean)
	assert.Contains(t, failing(func(m *message) { m.reply(200, "x/"+custom, "") }), "x/[redacted]")

	page := fmt.Sprintf(`{"tools":[{"name":%q},
		{"name":"a","description":%[2]s,"annotations":{"title":%[2]s},"inputSchema":{"default":%[2]s}}]}`, "for "+token, quoted)
	list := run(answering(t, methodList, page), events.ToolTask{})
	assert.Equal(t, []string{"a"}, namesOf(toolsOf(t, answered(list))))
	assert.Equal(t, 3, strings.Count(list, clean))
}

func TestASettingInAHeaderDoesNotBreakNames(t *testing.T) {
	t.Parallel()
	const schema = `{"properties":{"pull_requests":{}},"required":["pull_requests"]}`
	server := answering(t, methodList, `{"tools":[{"name":"test_pull_requests","inputSchema":`+schema+`}]}`)
	access := &events.MCPAccess{URL: server.URL, Headers: map[string]string{"X-Toolsets": "pull_requests", "Authorization": "Bearer test"}}
	assert.Equal(t,
		[]events.MCPTool{{Name: "test_pull_requests", InputSchema: []byte(schema)}},
		toolsOf(t, clientFor(t, server.URL).run(t, access, events.ToolTask{})))
}

func TestACutLeavesNoStartOfASecret(t *testing.T) {
	t.Parallel()
	var r redactor
	secret := "S" + strings.Repeat("s", 199)
	r.add(secret)
	for padding := range 300 {
		text := r.fit(strings.Repeat("-", padding)+strings.Repeat(secret+"-", 3), 256)
		require.NotContains(t, text, "S")
		require.LessOrEqual(t, len(text), 256)
	}
}

func FuzzFit(f *testing.F) {
	f.Add("before ", "hunter2", " after", uint8(0))
	f.Add(strings.Repeat("é", 60), "éééé", "\xff", uint8(3))
	f.Fuzz(func(t *testing.T, before, secret, after string, extra uint8) {
		// The mark keeps the secret from being a part of respool's own words.
		secret = "§" + strings.ToValidUTF8(secret, "") + "§"
		var r redactor
		r.add(secret)
		limit := 100 + int(extra)
		text := r.fit(before+secret+after, limit)
		require.True(t, utf8.ValidString(text) && len(text) <= limit, "%q", text)
		if !strings.Contains(secret, redacted) {
			require.NotContains(t, text, secret)
		}
	})
}

func TestNothingOutsideTheAllowListIsReached(t *testing.T) {
	t.Parallel()
	var seen spy
	host := mcpserver.NewHost(t)
	sibling, stranger := host.Add(mcpserver.Options{Wrap: seen.wrap}), mcpserver.Start(t, mcpserver.Options{Wrap: seen.wrap})
	host.Mux.HandleFunc("GET /open/legacy", func(w http.ResponseWriter, r *http.Request) {
		(&message{w: w}).reply(200, eventStream, "event: endpoint\ndata: "+stranger.URL+"\n\n")
		<-r.Context().Done()
	})
	onlyTheCall := intercept(t, mcpserver.Options{}, methodCall, func(m *message) {
		http.Redirect(m.w, m.r, stranger.URL, http.StatusPermanentRedirect)
	})

	client := clientFor(t, host.URL+"/open", onlyTheCall.URL)
	for address, refused := range map[string]string{
		stranger.URL: stranger.URL,
		redirect(host, "/open/sibling", sibling.URL):   sibling.URL,
		redirect(host, "/open/stranger", stranger.URL): stranger.URL,
		host.URL + "/open/legacy":                      stranger.URL,
		onlyTheCall.URL:                                stranger.URL,
	} {
		assert.Equal(t, noAnswer(events.ToolUnsent, "The request was not sent: "+refused+" is not under any --mcp-allow URL."),
			client.run(t, withCredentials(address), call(mcpserver.Send, "")), address)
	}
	assert.Empty(t, seen.String())

	loop := client.run(t, at(redirect(host, "/open/loop", "/open/loop")), call(mcpserver.Send, ""))
	assert.Equal(t, Result{events.ToolUnsent, loop.Text, events.MCPHTTPError, 307}, loop)
}

func TestCredentialsFollowARedirectOnlyWithinTheirEntry(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// route returns where to start, and the allow list.
		route  func(home, away *mcpserver.Host, server string) (string, []string)
		follow bool
	}{
		"same entry": {func(home, _ *mcpserver.Host, server string) (string, []string) {
			return redirect(home, "/old", server), []string{home.URL}
		}, true},
		"another entry": {func(home, _ *mcpserver.Host, server string) (string, []string) {
			return redirect(home, "/old", server), []string{home.URL + "/old", server}
		}, false},
		"another origin": {func(home, away *mcpserver.Host, server string) (string, []string) {
			return redirect(away, "/old", server), []string{home.URL, away.URL}
		}, false},
		"away and back": {func(home, away *mcpserver.Host, server string) (string, []string) {
			return redirect(home, "/old", redirect(away, "/back", server)), []string{home.URL, away.URL}
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var seen spy
			server := mcpserver.Start(t, mcpserver.Options{Protocol: mcpserver.Sessions, Wrap: seen.wrap})
			address, allowed := c.route(server.Host, mcpserver.NewHost(t), server.URL)
			require.Equal(t, answered("send: "), clientFor(t, allowed...).run(t, withCredentials(address), call(mcpserver.Send, "")))
			require.Equal(t, 1, server.Count(mcpserver.Send))
			if c.follow {
				assert.Equal(t, "Bearer "+token, server.Executions(mcpserver.Send)[0].Header.Get("Authorization"))
				return
			}
			// A session's random id has no lower-case letters, and so no part of a credential.
			assertNoCredential(t, seen.String())
		})
	}
}
