package integration

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

type itemPage struct {
	Data    []events.Item `json:"data"`
	LastID  string        `json:"last_id"`
	HasMore bool          `json:"has_more"`
}

func conversation(call *testkit.Call) (lines []string) {
	for _, message := range call.Request.Messages {
		lines = append(lines, message.Role+" "+string(message.Content))
	}
	return lines
}

func TestResponses(t *testing.T) {
	t.Parallel()
	server, engine, fleet := serve(t, func(call *testkit.Call) {
		input := call.Last("user")
		switch input {
		case "half a call":
			call.ToolCall(0, "tide", `{"po`)
			call.Finish("length", 3)
		case "overflow":
			call.Refuse(400, `{"error":{"type":"exceed_context_size_error","message":"too many tokens"}}`)
		case "crash":
			call.Refuse(500, `{"error":{"message":"out of memory"}}`)
		case "hang":
			sayAround(nil)(call)
		default:
			call.Say(input)
			call.Finish("stop", 1)
		}
	}, "--heartbeat", "50ms")
	lastCall := func() *testkit.Call { return engine.Calls()[len(engine.Calls())-1] }
	run := func(name string, test func(*testing.T, *rig.Client)) {
		t.Run(name, func(t *testing.T) { test(t, server.For(t)) })
	}

	run("any text comes back whole, at any size", func(t *testing.T, c *rig.Client) {
		for _, text := range []string{"a\x00b\r\n\ndata: [DONE]\n\n\u2028<script>'; --", strings.Repeat("海🌊a", 160_000)} {
			live := c.Stream(rig.Ask(text, streamed, fmt.Sprintf(`"metadata":{"\u0000":%s}`, events.JSON(text[:8]))))
			response := live.End()
			require.True(t, text == response.Output[0].Text(), "the text changed")
			require.Equal(t, response, c.Get(response.ID))
			testkit.Until(t, "the log is sealed", func() bool {
				return testkit.Query[bool](t, fleet.DatabaseURL, `SELECT sealed FROM responses WHERE id = $1`, response.ID)
			})
			replayed := c.Replay(response.ID)
			replayed.End()
			require.Equal(t, live.Seen, replayed.Seen)
		}
	})

	run("cursors", func(t *testing.T, c *rig.Client) {
		live := c.Stream(rig.Ask("hi", streamed))
		path, last := "/responses/"+live.End().ID+"?stream=true", len(live.Seen)-1
		require.Equal(t, "data: [DONE]\n\n", string(c.Do("GET", fmt.Sprint(path, "&starting_after=", last), "").Body))
		tail := c.With("Last-Event-ID", fmt.Sprint(last-1)).Do("GET", path+"&starting_after=0", "")
		const lastFrames = "id: %d\nevent: response.completed\ndata: %s\n\ndata: [DONE]\n\n"
		require.Equal(t, fmt.Sprintf(lastFrames, last, live.Seen[last].Data), string(tail.Body))
		for _, cursor := range []any{last + 1, -2, "x", "99999999999999999999"} {
			require.Equal(t, "starting_after", c.Do("GET", fmt.Sprint(path, "&starting_after=", cursor), "").Fault().Param, cursor)
		}
	})

	run("a chain keeps its turns and stores each once", func(t *testing.T, c *rig.Client) {
		first := c.Create(rig.Ask("one", `"instructions":"Use Welsh"`))
		second := c.Create(rig.Ask("two", fmt.Sprintf(`"previous_response_id":%q`, first.ID)))
		next := rig.Ask("six", fmt.Sprintf(`"previous_response_id":%q,"instructions":"Use Dutch"`, second.ID))
		third := c.Create(next)
		history := []string{`system "Use Dutch"`, `user "one"`, `assistant "one"`, `user "two"`, `assistant "two"`, `user "six"`}
		require.Equal(t, history, conversation(lastCall()))
		const inputSizes = `SELECT count(DISTINCT length(input)) FROM responses WHERE id IN ($1, $2)`
		require.Equal(t, 1, testkit.Query[int](t, fleet.DatabaseURL, inputSizes, first.ID, third.ID))

		require.Equal(t, 200, c.Do("DELETE", "/v1/responses/"+first.ID, "").Status)
		require.Equal(t, third, c.Get(third.ID))
		require.Contains(t, c.Do("POST", "/v1/responses", next).Fault().Message, first.ID)
	})

	run("items are found by id and paged", func(t *testing.T, c *rig.Client) {
		first := c.Create(`{"model":"scripted","input":[{"id":"mine","role":"user","content":"one"}]}`)
		second := c.Create(fmt.Sprintf(`{"model":"scripted","input":[{"id":"mine"},{"type":"item_reference","id":%q},
			{"id":"__fake_id__","role":"user","content":"two"},{"id":"__fake_id__","role":"user","content":"three"}]}`, first.Output[0].ID))
		require.Equal(t, []string{`user "one"`, `assistant "one"`, `user "two\n\nthree"`}, conversation(lastCall()))

		var texts []string
		for page := (itemPage{HasMore: true}); page.HasMore; {
			page = rig.OK[itemPage](c, "GET", "/v1/responses/"+second.ID+"/input_items?limit=1&after="+page.LastID, "")
			texts = append(texts, page.Data[0].Text())
		}
		require.Equal(t, []string{"three", "two", "one", "one"}, texts)
	})

	run("an incomplete call leaves the history and takes no output", func(t *testing.T, c *rig.Client) {
		cut := c.Create(rig.Ask("half a call", tide))
		itemStatus := testkit.Query[string](t, fleet.DatabaseURL, `SELECT status FROM response_items WHERE response_id = $1`, cut.ID)
		require.Equal(t, "incomplete", itemStatus)
		previous := fmt.Sprintf(`"previous_response_id":%q`, cut.ID)
		output := fmt.Sprintf(`{"model":"scripted",%s,"input":[{"type":"function_call_output","call_id":%q,"output":"x"}]}`,
			previous, cut.Output[0].CallID)
		require.Contains(t, c.Do("POST", "/v1/responses", output).Fault().Message, "is incomplete")
		c.Create(rig.Ask("again", previous))
		require.Equal(t, []string{`user "half a call\n\nagain"`}, conversation(lastCall()))
	})

	run("failures are HTTP errors that name the response", func(t *testing.T, c *rig.Client) {
		for input, want := range map[string]struct {
			status, tries int
			code          string
		}{"overflow": {400, 1, "context_length_exceeded"}, "crash": {502, 4, "server_error"}} {
			before := len(engine.Calls())
			reply := c.Do("POST", "/v1/responses", rig.Ask(input))
			require.Equal(t, want.status, reply.Status)
			require.Equal(t, want.code, reply.Fault().Code)
			require.Equal(t, "false", reply.Header.Get("x-should-retry"))
			require.Equal(t, events.Failed, c.Get(reply.Header.Get("x-respool-response-id")).Status)
			require.Len(t, engine.Calls(), before+want.tries)
		}
	})

	run("cancel frees the engine, ends readers and repeats", func(t *testing.T, c *rig.Client) {
		stream := c.Stream(rig.Ask("hang", streamed, background)).Until(events.TextDelta)
		beyond, err := c.Open(t.Context(), "GET", "/v1/responses/"+stream.ID()+"?stream=true&starting_after=500", "")
		require.NoError(t, err)
		defer beyond.Body.Close()
		path := "/v1/responses/" + stream.ID() + "/cancel"
		cancelled := rig.OK[*events.Response](c, "POST", path, "")
		require.Equal(t, events.Cancelled, cancelled.Status)
		testkit.Receive(t, "the engine to be hung up on", lastCall().Gone)
		require.Equal(t, cancelled, stream.End())
		_, err = io.ReadAll(beyond.Body)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF, "a stream with no terminal event must not close cleanly")
		require.Equal(t, cancelled, rig.OK[*events.Response](c, "POST", path, ""))
	})

	run("delete and store:false leave nothing behind", func(t *testing.T, c *rig.Client) {
		stream := c.Stream(rig.Ask("hang", streamed, background)).Until(events.TextDelta)
		require.Equal(t, 200, c.Do("DELETE", "/v1/responses/"+stream.ID(), "").Status)
		ids := []string{stream.ID(), c.Create(rig.Ask("secret", unstored)).ID}
		for _, id := range ids {
			for _, route := range []string{"GET ", "GET ?stream=true", "GET /input_items", "POST /cancel", "DELETE "} {
				method, tail, _ := strings.Cut(route, " ")
				require.Equal(t, 404, c.Do(method, "/v1/responses/"+id+tail, "").Status, route)
			}
		}
		require.Equal(t, events.Cancelled, stream.End().Status, "an attached reader still gets the end")
		kept := c.Settled(c.Create(rig.Ask("polled", unstored, background)).ID)
		testkit.Until(t, "both are erased", func() bool {
			return testkit.Query[bool](t, fleet.DatabaseURL, `SELECT NOT EXISTS (
				SELECT id FROM responses WHERE id = ANY($1) UNION ALL SELECT response_id FROM log WHERE response_id = ANY($1)
				UNION ALL SELECT response_id FROM live UNION ALL SELECT response_id FROM response_items WHERE response_id = ANY($1))`, ids)
		})
		require.Equal(t, kept, c.Get(kept.ID))
		require.NotContains(t, server.Log(), "secret")
	})

	run("heartbeats are comments, and events only on POST", func(t *testing.T, c *rig.Client) {
		idle := func(method, path, body string) (text string) {
			ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
			defer cancel()
			reply, err := c.Open(ctx, method, path, body)
			require.NoError(t, err)
			defer reply.Body.Close()
			for lines := bufio.NewScanner(reply.Body); strings.Count(text, "\n: keepalive") < 3; text += "\n" + lines.Text() {
				require.True(t, lines.Scan())
			}
			return text
		}
		const keepalive = "\nevent: keepalive\ndata: {\"type\":\"keepalive\"}"
		require.Contains(t, idle("POST", "/v1/responses", rig.Ask("hang", streamed, unstored)), keepalive)
		id := c.Create(rig.Ask("hang", background)).ID
		require.NotContains(t, idle("GET", "/v1/responses/"+id+"?stream=true", ""), "event: keepalive")
		c.Do("DELETE", "/v1/responses/"+id, "")
	})

	run("bad requests name their cause", func(t *testing.T, c *rig.Client) {
		for fields, param := range map[string]string{
			`"temperature":"hot"`: "temperature", `"top_p":1.5`: "top_p", `"max_output_tokens":0`: "max_output_tokens",
			`"top_k":"many"`: "top_k", `"max_tokens":5`: "max_tokens", `"conversation":7`: "conversation",
			`"text":{"format":{"type":"json_schema"}}`: "text.format.schema", `"reasoning":{"effort":7}`: "reasoning.effort",
			`"tools":[{"type":"functon"}]`: "tools[0].type", `"tool_choice":"required"`: "tool_choice",
			`"input":[]`: "input", `"input":[null]`: "input[0]",
			`"input":[{"role":"user","content":[{"type":"input_text","text":1}]}]`:                     "input[0].content[0].text",
			`"input":[{"role":"user","content":[{"type":"input_image","image_url":"file:///a.png"}]}]`: "input[0].content[0].image_url",
			`"input":[{"type":"function_call","call_id":"a","name":"f","arguments":"{}"}]`:             "input",
			`"input":[{"role":"assistant","status":"incomplete","content":"It"}]`:                      "input",
		} {
			reply := c.Do("POST", "/v1/responses", rig.Ask("hi", fields))
			require.Equal(t, http.StatusBadRequest, reply.Status, fields)
			require.Equal(t, param, reply.Fault().Param, fields)
		}
		nulID := rig.Ask("hi", `"previous_response_id":"\u0000"`)
		require.Equal(t, "previous_response_not_found", c.Do("POST", "/v1/responses", nulID).Fault().Code)
		unknown := c.Do("POST", "/v1/responses", `{"model":"absent","input":"hi"}`)
		require.Equal(t, http.StatusNotFound, unknown.Status)
		require.Contains(t, unknown.Fault().Message, `"scripted"`)
		tooDeep := rig.Ask("hi", `"x":`+strings.Repeat("[", 300)+strings.Repeat("]", 300))
		require.Contains(t, c.Do("POST", "/v1/responses", tooDeep).Fault().Message, "deeper")
		tooLarge := strings.Repeat(" ", 33<<20)
		require.Equal(t, http.StatusRequestEntityTooLarge, c.With("Expect", "100-continue").Do("POST", "/v1/responses", tooLarge).Status)
		oddButValid := "\xef\xbb\xbf" + rig.Ask(`lone`, `"novel":1,"max_output_tokens":1.0,"instructions":"\ud800"`) + "\r\n"
		require.Equal(t, events.Completed, c.Create(oddButValid).Status)
	})
}

func TestAResponseWhoseClientHasGone(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	engine, fleet := testkit.NewEngine(t, "scripted", sayAround(gate)), rig.NewFleet(t)
	server := fleet.Start("serve", "--engine", engine.URL, "--resume-grace", "3s")
	longGrace := fleet.Start("api", "--resume-grace", "1h")

	moved := longGrace.Resume(server.Stream(rig.Ask("hi", streamed)).Until(events.TextDelta))
	detached := server.Stream(rig.Ask("hi", streamed, background)).Until(events.TextDelta)
	detached.Close()
	left := server.Stream(rig.Ask("hi", streamed)).Until(events.TextDelta)
	left.Close()
	require.Equal(t, events.Cancelled, server.Settled(left.ID()).Status, "after the grace")

	// An unstored or unstreamed response cannot be resumed, so it is cancelled without waiting for the grace.
	longGrace.Stream(rig.Ask("hi", streamed, unstored)).Until(events.TextDelta).Close()
	testkit.Receive(t, "the unstored stream's cancel", engine.Calls()[3].Gone)
	ctx, hangUp := context.WithCancel(t.Context())
	go func() {
		if reply, err := longGrace.Open(ctx, "POST", "/v1/responses", rig.Ask("hi")); err == nil {
			_ = reply.Body.Close()
		}
	}()
	testkit.Until(t, "the engine is asked", func() bool { return len(engine.Calls()) == 5 })
	hangUp()
	testkit.Receive(t, "the unstreamed call's cancel", engine.Calls()[4].Gone)

	close(gate)
	require.Equal(t, events.Completed, moved.End().Status, "it had a reader on another replica")
	require.Equal(t, events.Completed, server.Resume(detached).End().Status)
}
