package sockets

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

func TestCreate(t *testing.T) {
	t.Parallel()
	server, e, fleet := serve(t, "--heartbeat", "50ms")
	run := subtests(t, server)

	run("the events are those of the log", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		for _, lane := range []string{"", "a.B_1-"} {
			response := s.Run(lane, rig.Ask("hi \x00\u2028海", `"stream":true,"stream_options":{"include_obfuscation":false}`))
			require.Equal(t, "ok", response.Output[0].Text())
			replayed := c.Replay(response.ID)
			replayed.End()
			require.Equal(t, replayed.Seen, s.Stream(lane).Seen)
		}
		require.Contains(t, string(c.Do("GET", "/v1/responses", "").Body), `"object":"list"`, "without an upgrade, the route still lists")
	})

	run("a chain that is not stored outlives its rows", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		root := c.Create(rig.Ask("stored root"))
		e.open("call first")
		first := s.Run("", rig.Ask("call first", tide, unstored, after(root.ID)))
		testkit.Until(t, "the response is erased", func() bool {
			return testkit.Query[int](t, fleet.DatabaseURL, `SELECT count(*) FROM responses WHERE id = $1`, first.ID) == 0
		})
		result := fmt.Sprintf(`"input":[{"type":"function_call_output","call_id":%q,"output":"noon"},{"role":"user","content":"thanks"}]`,
			first.Output[0].CallID)
		second := s.Run("", rig.Ask("", result, tide, after(first.ID)))
		third := s.Run("", rig.Ask("and last", unstored, after(second.ID)))
		require.Equal(t, second.ID, *third.PreviousResponseID)
		require.Equal(t, []string{
			"user: stored root", "assistant: ok", "user: call first", "assistant:", "tool: noon", "user: thanks", "assistant: ok", "user: and last",
		}, e.prompt(t, "and last"))
		require.Equal(t, http.StatusNotFound, c.Do("POST", "/v1/responses", rig.Ask("hi", after(third.ID))).Status)

		stranger := c.Dial()
		stranger.Create("", rig.Ask("hi", after(third.ID)))
		require.Equal(t, "previous_response_id", requireError(t, stranger, "", 400, "previous_response_not_found").Param)
		s.Create("", rig.Ask("hi", after(first.ID)))
		requireError(t, s, "", 400, "previous_response_not_found")
		s.Run("", rig.Ask("hi", after(third.ID)))
	})

	run("a stored parent is read from Postgres, so its deletion counts", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		parent := s.Run("", rig.Ask("hi"))
		require.Equal(t, http.StatusOK, c.Do("DELETE", "/v1/responses/"+parent.ID, "").Status)
		s.Create("", rig.Ask("hi", after(parent.ID)))
		requireError(t, s, "", 400, "previous_response_not_found")
	})

	run("a deletion counts in a chain that the socket keeps", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		stored := s.Run("", rig.Ask("hi", after(s.Run("", rig.Ask("hi", unstored)).ID)))
		child := s.Run("fork", rig.Ask("hi", unstored, after(stored.ID)))
		require.Equal(t, http.StatusOK, c.Do("DELETE", "/v1/responses/"+stored.ID, "").Status)
		for _, parent := range []string{stored.ID, child.ID} {
			s.Create("late", rig.Ask("hi", after(parent)))
			require.Contains(t, requireError(t, s, "late", 400, "previous_response_not_found").Message, stored.ID)
		}
	})

	run("a turn of a conversation can be branched", func(t *testing.T, c *rig.Client) {
		conversation := rig.OK[events.Reference](c, "POST", "/v1/conversations", `{"items":[{"role":"user","content":"earlier"}]}`)
		s := c.Dial()
		turn := s.Run("", rig.Ask("inside", unstored, fmt.Sprintf(`"conversation":%q`, conversation.ID)))
		s.Run("", rig.Ask("branch", unstored, after(turn.ID)))
		require.Equal(t, []string{"user: earlier", "user: inside", "assistant: ok", "user: branch"}, e.prompt(t, "branch"))
	})

	run("a failed continuation evicts its parent, unless that is another lane's", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		parent := s.Run("main", rig.Ask("trunk", unstored))
		bad := rig.Ask("hi", unstored, after(parent.ID), `"temperature":9`)
		s.Create("fork", bad)
		require.Equal(t, "temperature", requireError(t, s, "fork", 400, "invalid_value").Param)
		s.Run("fork", rig.Ask("twig", unstored, after(parent.ID)))
		require.Equal(t, []string{"user: trunk", "assistant: ok", "user: twig"}, e.prompt(t, "twig"))

		s.Create("main", bad)
		requireError(t, s, "main", 400, "invalid_value")
		s.Create("main", rig.Ask("hi", unstored, after(parent.ID)))
		requireError(t, s, "main", 400, "previous_response_not_found")
	})

	run("a create with a bad generate fails in its turn, and evicts its parent", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		parent := begin(s, "main", rig.Ask("pause generate", unstored), events.TextDelta)
		s.Create("main", rig.Ask("hi", unstored, after(parent), `"generate":"no"`))
		s.Run("other", rig.Ask("hi")) // by now the socket has read the create
		e.open("pause generate")
		s.End("main")
		require.Equal(t, "generate", requireError(t, s, "main", 400, "invalid_type").Param)
		s.Create("main", rig.Ask("hi", unstored, after(parent)))
		requireError(t, s, "main", 400, "previous_response_not_found")
	})

	run("a parent can be forked while its own lane continues it", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		parent := s.Run("main", rig.Ask("source", unstored))
		running := begin(s, "main", rig.Ask("pause source", unstored, after(parent.ID)), events.TextDelta)
		s.Run("fork", rig.Ask("offshoot", unstored, after(parent.ID)))
		require.Equal(t, []string{"user: source", "assistant: ok", "user: offshoot"}, e.prompt(t, "offshoot"))
		s.Create("fork", rig.Ask("hi", unstored, after(running)))
		require.Contains(t, requireError(t, s, "fork", 400, "invalid_value").Message, "has not ended")
	})

	run("a warm-up can be a parent", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		for i, field := range []string{`"generate":false`, `"prompt_cache_options":{"prewarm":true}`} {
			warm := s.Run("", rig.Ask("context", unstored, field))
			require.Equal(t, events.Completed, warm.Status)
			require.Empty(t, warm.Output)
			question := fmt.Sprint("warmed ", i)
			s.Run("", rig.Ask(question, unstored, after(warm.ID)))
			require.Equal(t, []string{"user: context", "user: " + question}, e.prompt(t, question))
		}
		empty := s.Run("", `{"model":"scripted","instructions":"Be brief.","input":[],"generate":false,"store":false}`)
		require.Equal(t, []string{"system: Be brief.", "user:"}, e.prompt(t, ""))
		s.Run("", rig.Ask("after nothing", unstored, after(empty.ID)))
		require.Equal(t, []string{"user: after nothing"}, e.prompt(t, "after nothing"))
	})

	run("a lane runs in turn, and lanes run together", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		first := begin(s, "slow", rig.Ask("pause lane", unstored), events.TextDelta)
		s.Create("slow", rig.Ask("second in lane", unstored, after(first)))
		s.Create("slow", rig.Ask("third in lane"))
		s.Run("quick", rig.Ask("hi"))
		e.open("pause lane")
		require.Equal(t, first, s.End("slow").ID)
		require.Equal(t, first, *s.End("slow").PreviousResponseID)
		s.End("slow")
		require.Equal(t, []string{"user: pause lane", "assistant: one two", "user: second in lane"}, e.prompt(t, "second in lane"))
		require.Equal(t, []string{"user: third in lane"}, e.prompt(t, "third in lane"), "a lane implies no history")
	})

	run("sixteen responses run at once, in 32 lanes", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		for i := range 16 {
			s.Create(fmt.Sprint(i), rig.Ask("pause sixteen"))
		}
		for i := range 16 {
			s.Until(fmt.Sprint(i), events.TextDelta)
		}
		for i := 16; i <= 32; i++ {
			s.Create(fmt.Sprint(i), rig.Ask("waiting", `"metadata":{"waited":"yes"}`))
		}
		requireError(t, s, "32", 400, "websocket_stream_limit_reached")
		s.Create("", rig.Ask("hi"))
		s.Until("0", "keepalive")
		require.Contains(t, string(c.Do("GET", "/v1/responses?metadata[waited]=yes", "").Body), `"data":[]`)
		e.open("pause sixteen")
		for i := range 32 {
			require.Equal(t, events.Completed, s.End(fmt.Sprint(i)).Status)
		}
		s.End("")
	})

	run("only so many creates wait", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		begin(s, "", rig.Ask("pause queue", unstored), events.TextDelta)
		for range 257 {
			s.Create("", `{"model":"absent","input":"hi"}`)
		}
		require.Contains(t, requireError(t, s, "", 429, "rate_limit_exceeded").Message, "256")
		e.open("pause queue")
		s.End("")
		for range 256 {
			requireError(t, s, "", 404, "model_not_found")
		}
	})

	run("a bad message leaves the socket and its responses as they are", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		begin(s, "running", rig.Ask("pause bad", unstored), events.TextDelta)
		for _, bad := range []struct{ text, lane, code, param string }{
			{``, "", "invalid_json", ""},
			{`{"type":`, "", "invalid_json", ""},
			{`[1]`, "", "invalid_json", ""},
			{"{\"type\":\"\xff\"}", "", "invalid_json", ""},
			{`{}`, "", "missing_required_parameter", "type"},
			{`{"type":7}`, "", "invalid_type", "type"},
			{`{"type":"session.update","stream_id":"x"}`, "x", "invalid_value", "type"},
			{`{"type":"response.create","stream_id":""}`, "", "invalid_stream_id", "stream_id"},
			{`{"type":"response.create","stream_id":7}`, "", "invalid_stream_id", "stream_id"},
			{`{"type":"response.create","stream_id":"a\"b"}`, "", "invalid_stream_id", "stream_id"},
			{`{"type":"response.create","stream_id":"a\n"}`, "", "invalid_stream_id", "stream_id"},
			{`{"type":"response.create","stream_id":"` + strings.Repeat("a", 257) + `"}`, "", "invalid_stream_id", "stream_id"},
			{`{"type":"response.create","stream_id":"x","input":"hi"}`, "x", "missing_required_parameter", "model"},
			{`{"type":"response.create","stream_id":null,"model":"scripted"}`, "", "missing_required_parameter", "input"},
			{`{"type":"response.create","generate":"no"}`, "", "invalid_type", "generate"},
			{`{"type":"response.create","model":"scripted","input":"hi","background":true}`, "", "unsupported_parameter", "background"},
			{`{"type":"response.interrupt"}`, "", "missing_required_parameter", "response_id"},
			{`{"type":"response.interrupt","response_id":"x","mode":"gently"}`, "", "invalid_value", "mode"},
		} {
			s.Send(bad.text)
			fault := requireError(t, s, bad.lane, 400, bad.code)
			require.Equal(t, bad.param, fault.Param, bad.text)
			require.Equal(t, "invalid_request_error", fault.Type)
		}
		require.NoError(t, s.Conn.Write(t.Context(), websocket.MessageBinary, []byte(rig.Ask("hi"))))
		require.Contains(t, requireError(t, s, "", 400, "invalid_json").Message, "binary")
		e.open("pause bad")
		require.Equal(t, events.Completed, s.End("running").Status)
	})

	run("a message over the limit closes the socket", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		s.Send(strings.Repeat(" ", 33<<20))
		require.Equal(t, websocket.StatusMessageTooBig, s.Closed())
		require.Contains(t, requireError(t, s, "", 413, "request_too_large").Message, "32 MiB")
	})

	run("a silent response has heartbeats", func(_ *testing.T, c *rig.Client) {
		begin(c.Dial(), "quiet", rig.Ask("silence", unstored), "keepalive")
	})

	run("an idle socket sends pings, and answers them", func(t *testing.T, c *rig.Client) {
		pinged := make(chan struct{}, 1)
		notePing := func(context.Context, []byte) bool {
			pinged <- struct{}{}
			return false
		}
		//nolint:bodyclose // the library closes it
		conn, _, err := websocket.Dial(t.Context(), c.URL+"/responses", &websocket.DialOptions{OnPingReceived: notePing})
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.CloseNow() })
		conn.CloseRead(t.Context())
		testkit.Receive(t, "a ping", pinged)
		require.NoError(t, conn.Ping(t.Context()))
	})
}
