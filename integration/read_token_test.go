package integration

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

type readToken struct {
	Token     string
	ExpiresAt int64 `json:"expires_at"`
}

func newReadToken(c *rig.Client, id, body string) readToken {
	return rig.OK[readToken](c, "POST", "/v1/responses/"+id+"/read_token", body)
}

func TestReadTokens(t *testing.T) {
	t.Parallel()
	server, _, fleet := serve(t, func(call *testkit.Call) {
		if call.Last("user") != "hang" || call.Await(nil) {
			sayOK(call)
		}
	}, "--drain-timeout", "0s")
	read := func(c *rig.Client, id, token string) rig.Reply {
		return c.Do("GET", "/v1/responses/"+id+"?read_token="+token, "")
	}
	requireRefused := func(reply rig.Reply, why string) {
		t.Helper()
		require.Equal(t, http.StatusUnauthorized, reply.Status)
		require.Contains(t, reply.Fault().Message, why)
	}
	early := server.Create(rig.Ask("hi")).ID
	keyless := newReadToken(server.Client, early, "").Token
	require.Equal(t, http.StatusOK, read(server.Client, early, keyless).Status)
	require.Equal(t, http.StatusForbidden, read(server.With("Origin", "http://page.test"), early, keyless).Status)

	newKey := func(tenant string) string {
		return strings.TrimSpace(fleet.Run("keys", "create", "--tenant", tenant).Stdout)
	}
	key := newKey("default")
	own, stranger := server.With("X-Api-Key", key), server.With("X-Api-Key", newKey("other"))
	requireRefused(read(server.Client, early, keyless), "before any key existed")

	t.Log("only the owner gets a token, for a bounded time")
	id := own.Create(rig.Ask("hang", background)).ID
	route := "/v1/responses/" + id + "/read_token"
	require.Equal(t, http.StatusNotFound, stranger.Do("POST", route, "").Status)
	for _, lifetime := range []string{"0", "3601", `"soon"`} {
		require.Equal(t, "expires_in", own.Do("POST", route, `{"expires_in":`+lifetime+"}").Fault().Param)
	}
	before := time.Now()
	granted, brief := newReadToken(own, id, ""), newReadToken(own, id, `{"expires_in":1}`)
	require.WithinRange(t, time.Unix(granted.ExpiresAt-600, 0), before.Truncate(time.Second), time.Now())
	token := granted.Token
	require.NotContains(t, token, key)

	t.Log("it reads that response on any replica, and does nothing else")
	replica := fleet.Start("api")
	require.Contains(t, string(read(replica.Client, id, token).Body), id)
	requireRefused(read(server.Client, early, token), "not valid")
	requireRefused(read(server.Client, id, token[:len(token)-1]), "not valid")
	requireRefused(read(server.Client, id, ""), "not valid")
	others := []string{"DELETE /ID", "POST /ID/cancel", "POST /ID/read_token", "GET /ID/input_items", "GET /ID/audit", "GET ", "POST "}
	for _, route := range others {
		method, tail, _ := strings.Cut(strings.Replace(route, "ID", id, 1), " ")
		requireRefused(server.Do(method, "/v1/responses"+tail+"?read_token="+token, ""), "API key is required")
	}
	requireRefused(server.With("Authorization", "Bearer "+token).Do("GET", "/v1/responses/"+id, ""), "unknown")
	testkit.Until(t, "the brief token has expired", func() bool {
		return read(server.Client, id, brief.Token).Fault().Message == "The read token has expired."
	})

	t.Log("it dies with its key, although the tenant has another")
	newKey("default")
	stream, err := server.Open(t.Context(), "GET", "/v1/responses/"+id+"?stream=true&read_token="+token, "")
	require.NoError(t, err)
	defer stream.Body.Close()
	require.Equal(t, http.StatusOK, stream.StatusCode)
	require.Zero(t, fleet.Run("keys", "revoke", key).Code)
	requireRefused(read(replica.Client, id, token), "revoked")
	_, err = io.ReadAll(stream.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	require.NotContains(t, server.Log()+replica.Log(), token)
}

func TestAnEventSourceIsToldWhenToStop(t *testing.T) {
	t.Parallel()
	server, _, _ := serve(t, sayOK)
	live := server.Stream(rig.Ask("hi", streamed))
	path, last := "/v1/responses/"+live.End().ID+"?stream=true", len(live.Seen)-1
	require.Equal(t, http.StatusNoContent, server.With("Last-Event-ID", fmt.Sprint(last)).Do("GET", path, "").Status)
	source := server.With("Accept", "text/event-stream").With("Cache-Control", "no-cache")
	require.Equal(t, http.StatusNoContent, source.Do("GET", fmt.Sprint(path, "&starting_after=", last), "").Status)
	require.Contains(t, string(source.Do("GET", fmt.Sprint(path, "&starting_after=", last-1), "").Body), events.ResponseCompleted)
}

func TestCORS(t *testing.T) {
	t.Parallel()
	server, _, fleet := serve(t, sayOK, "--cors-origin", "HTTPS://App.Example.com:443/, localhost:3000", "--cors-origin", "*.example.org")
	const allowOrigin = "Access-Control-Allow-Origin"
	from := func(origin string) *rig.Client {
		return server.With("Origin", origin).With("Sec-Fetch-Site", "cross-site")
	}
	preflight := func(origin string) rig.Reply {
		c := from(origin).With("Access-Control-Request-Method", "POST").With("Access-Control-Request-Headers", "authorization,x-stainless-os")
		return c.Do("OPTIONS", "/v1/responses", "")
	}
	for _, origin := range []string{"https://app.example.com", "http://localhost:3000", "https://a.example.org"} {
		require.Equal(t, origin, preflight(origin).Header.Get(allowOrigin))
		reply := from(origin).Do("POST", "/v1/responses", rig.Ask("hi"))
		require.Equal(t, http.StatusOK, reply.Status)
		require.Equal(t, origin, reply.Header.Get(allowOrigin))
		require.Contains(t, reply.Header.Get("Access-Control-Expose-Headers"), "X-Respool-Response-Id")
		from(origin).Dial()
	}
	for _, origin := range []string{"http://app.example.com", "https://app.example.com.evil.test", "https://notexample.org", "null", ""} {
		require.Empty(t, preflight(origin).Header.Get(allowOrigin), origin)
		require.Equal(t, "cross_origin", from(origin).Do("POST", "/v1/responses", rig.Ask("hi")).Fault().Code, origin)
	}
	require.Equal(t, "foreign_host", from("http://localhost:3000").With("Host", "rebound.test").Do("GET", "/v1/models", "").Fault().Code)

	fleet.Run("keys", "create", "--tenant", "acme")
	require.Equal(t, http.StatusNoContent, preflight("http://localhost:3000").Status, "a preflight has no key")
	refused := from("http://localhost:3000").Do("GET", "/v1/models", "")
	require.Equal(t, http.StatusUnauthorized, refused.Status)
	require.Equal(t, "http://localhost:3000", refused.Header.Get(allowOrigin), "the page can read the error")

	mistyped := rig.Run(t, "", fleet.Args("api", "--cors-origin", "https://app.example.com/chat")...)
	require.NotZero(t, mistyped.Code)
	require.Contains(t, mistyped.Stderr, "with no path")
}
