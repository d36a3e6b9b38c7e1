package integration

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// A thread is a conversation under test.
type thread struct {
	*rig.Client
	path, field string
}

func newThread(c *rig.Client, body string) thread {
	id := rig.OK[events.Reference](c, "POST", "/v1/conversations", body).ID
	return thread{c, "/v1/conversations/" + id, fmt.Sprintf(`"conversation":%q`, id)}
}

func (c thread) page(query string) itemPage {
	return rig.OK[itemPage](c.Client, "GET", c.path+"/items?"+query, "")
}

func (c thread) outline() []string { return testkit.Outline(c.page("order=asc&limit=100").Data) }

func TestConversations(t *testing.T) {
	t.Parallel()
	server, engine, fleet := serve(t, func(call *testkit.Call) {
		input := call.Last("user")
		switch {
		case strings.HasSuffix(input, "call") && call.Last("tool") == "":
			call.ToolCall(0, "tide", `{}`)
			call.ToolCall(1, "tide", `{"po`)
			call.Finish("length", 3)
		case strings.HasSuffix(input, "refuse"):
			call.Refuse(400, "no")
		case input == "hang":
			sayAround(nil)(call)
		default:
			sayOK(call)
		}
	})
	heard := func() []string { return conversation(engine.Calls()[len(engine.Calls())-1]) }
	run := func(name string, test func(*testing.T, *rig.Client)) {
		t.Run(name, func(t *testing.T) { test(t, server.For(t)) })
	}

	run("the resource and its items", func(t *testing.T, client *rig.Client) {
		c := newThread(client, `{"metadata":{"a":"\u0000"},"items":[{"id":"x/y","role":"user","content":"0\u0000"}]}`)
		require.Contains(t, string(c.Do("GET", c.path, "").Body), `"metadata":{"a":"\u0000"}`)
		require.Contains(t, string(c.Do("POST", c.path, `{"metadata":{"b":"2"}}`).Body), `"metadata":{"b":"2"}`)
		added := rig.OK[itemPage](client, "POST", c.path+"/items", `{"items":[{"id":"x/y","role":"user","content":"1"},
			{"id":"__fake_id__","role":"assistant","content":"2"},{"id":"__fake_id__","role":"user","content":"3"}]}`).Data
		texts := func(query string) (all string) {
			page := c.page(query)
			for _, item := range page.Data {
				all += item.Text()[:1]
			}
			return fmt.Sprint(all, " ", page.HasMore)
		}
		for query, want := range map[string]string{
			"": "3210 false", "limit=2": "32 true", "after=" + added[1].ID: "10 false", "order=asc&limit=2&after=x%2Fy": "12 true",
			"order=asc&limit=2&before=" + added[2].ID: "12 true", "limit=1&before=" + added[0].ID: "2 true",
		} {
			require.Equal(t, want, texts(query), query)
		}
		require.Equal(t, "0\x00", rig.OK[events.Item](client, "GET", c.path+"/items/x%2Fy", "").Text())
		c.Create(rig.Ask("", fmt.Sprintf(`"input":[{"id":%q}]`, added[0].ID)))
		require.Equal(t, []string{`user "1"`}, heard())
		require.Equal(t, http.StatusOK, c.Do("DELETE", c.path+"/items/"+added[1].ID, "").Status)
		require.Equal(t, "310 false", texts(""))

		for route, status := range map[string]int{
			"DELETE /items/" + added[1].ID: 404, "GET /items?after=absent": 400, "POST /items": 400, "POST ": 400,
		} {
			method, tail, _ := strings.Cut(route, " ")
			require.Equal(t, status, c.Do(method, c.path+tail, "{}").Status, route)
		}
		require.Contains(t, string(c.Do("DELETE", c.path, "").Body), `"object":"conversation.deleted"`)
		require.Equal(t, http.StatusNotFound, c.Do("GET", c.path+"/items", "").Status)
		require.Equal(t, "conversation_not_found", c.Do("POST", "/v1/responses", rig.Ask("hi", c.field)).Fault().Code)
	})

	run("a turn joins with its true statuses", func(t *testing.T, client *rig.Client) {
		c := newThread(client, `{"items":[{"role":"user","content":"first"}]}`)
		require.Equal(t, http.StatusBadRequest, c.Do("POST", "/v1/responses", rig.Ask("refuse", c.field)).Status)
		cut := c.Create(rig.Ask("call", c.field, tide, unstored))
		require.Equal(t, []string{
			"message completed first", "message completed call", "function_call completed tide{}", `function_call incomplete tide{"po`,
		}, c.outline())
		answer := func(call events.Item) string {
			const input = `"input":[{"id":%q},{"type":"function_call_output","call_id":%q,"output":"high"}]`
			return rig.Ask("", c.field, fmt.Sprintf(input, call.ID, call.CallID))
		}
		require.Contains(t, c.Do("POST", "/v1/responses", answer(cut.Output[1])).Fault().Message, "incomplete")
		second := c.Create(answer(cut.Output[0]))
		require.Equal(t, c.path, "/v1/conversations/"+second.Conversation.ID)
		require.Equal(t, []string{"function_call_output completed high", "message completed ok"}, c.outline()[4:])

		c.Create(rig.Ask("later", c.field))
		c.Create(rig.Ask("fork", fmt.Sprintf(`"previous_response_id":%q`, second.ID)))
		require.Equal(t, []string{`user "first\n\ncall"`, `assistant ""`, `tool "high"`, `assistant "ok"`, `user "fork"`}, heard())
		require.Equal(t, "conversation", c.Do("POST", "/v1/responses", rig.Ask("hi", c.field, `"previous_response_id":"x"`)).Fault().Param)

		const mixedInput = `"input":[{"id":%q},{"role":"user","content":"A"},{"role":"user","content":"B"}]`
		mixed := c.Create(rig.Ask("", c.field, fmt.Sprintf(mixedInput, second.Output[0].ID)))
		require.Equal(t, rig.OK[itemPage](client, "GET", "/v1/responses/"+mixed.ID+"/input_items?limit=2", "").Data, c.page("limit=3").Data[1:])

		other := newThread(client, `{"items":[{"type":"function_call","call_id":"c","name":"f","arguments":"{}"},`+
			`{"role":"user","content":"never mind"}]}`)
		other.Create(rig.Ask("", other.field))
		require.Equal(t, []string{`user "never mind"`}, heard())

		c.Do("DELETE", c.path+"/items/"+cut.Output[0].ID, "")
		c.Create(rig.Ask("on", c.field))
		require.NotContains(t, heard(), `tool "high"`)
	})

	run("one response at a time", func(t *testing.T, client *rig.Client) {
		c := newThread(client, "")
		replies := make([]rig.Reply, 8)
		var clients sync.WaitGroup
		for i := range replies {
			clients.Go(func() { replies[i] = c.Do("POST", "/v1/responses", rig.Ask("hang", c.field, background)) })
		}
		clients.Wait()
		var accepted []string
		for _, reply := range replies {
			if reply.Status == http.StatusOK {
				accepted = append(accepted, reply.Header.Get("X-Respool-Response-Id"))
			} else {
				require.Equal(t, "conversation_locked", reply.Fault().Code)
			}
		}
		require.Len(t, accepted, 1)
		c.Replay(accepted[0]).Until(events.TextDelta).Close()
		require.Empty(t, c.outline())
		early := rig.Ask("", c.field, `"input":[{"type":"function_call_output","call_id":"c","output":"x"}]`)
		require.Equal(t, http.StatusConflict, c.Do("POST", "/v1/responses", early).Status)
		rig.OK[itemPage](client, "POST", c.path+"/items", `{"items":[{"role":"user","content":"aside"}]}`)
		c.Do("POST", "/v1/responses/"+accepted[0]+"/cancel", "")
		require.Equal(t, []string{"message completed aside", "message completed hang", "message incomplete one "}, c.outline())

		running := c.Stream(rig.Ask("hang", c.field, streamed)).Until(events.TextDelta)
		for _, id := range []string{accepted[0], running.ID()} {
			c.Do("DELETE", "/v1/responses/"+id, "")
		}
		running.End()
		c.Create(rig.Ask("next", c.field))
		require.Equal(t, []string{"message completed aside", "message completed next", "message completed ok"}, c.outline())

		orphan := c.Stream(rig.Ask("hang", c.field, streamed)).Until(events.TextDelta)
		c.Do("DELETE", c.path, "")
		c.Do("POST", "/v1/responses/"+orphan.ID()+"/cancel", "")
		require.Equal(t, events.Cancelled, orphan.End().Status)
	})

	run("another tenant sees nothing", func(t *testing.T, client *rig.Client) {
		c := newThread(client, `{"items":[{"id":"mine","role":"user","content":"hi"}]}`)
		other := client.With("x-api-key", strings.TrimSpace(fleet.Run("keys", "create", "--tenant", "other").Stdout))
		for _, route := range []string{"GET ", "POST ", "DELETE ", "GET /items", "POST /items", "GET /items/mine", "DELETE /items/mine"} {
			method, tail, _ := strings.Cut(route, " ")
			require.Equal(t, http.StatusNotFound, other.Do(method, c.path+tail, `{"metadata":{},"items":[]}`).Status, route)
		}
		for _, field := range []string{c.field, `"input":[{"id":"mine"}]`} {
			require.Equal(t, http.StatusNotFound, other.Do("POST", "/v1/responses", rig.Ask("hi", field)).Status, field)
		}
		audit := fleet.Run("audit")
		require.Zero(t, audit.Code, audit.Stdout)
	})
}
