package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

// callAsTold plays a model whose user names the calls to make, as in `send {"text":"a"}; read {}`.
// Once it has results, it answers with all of them. After "again", it calls in every turn.
func callAsTold(call *testkit.Call) {
	told, again := strings.CutPrefix(call.Last("user"), "again ")
	last := call.Request.Messages[len(call.Request.Messages)-1]
	if !strings.Contains(told, "{") || last.Role == "tool" && !again {
		call.Say("Results: " + strings.Join(toolResults(call), ", "))
		call.Finish("stop", 1)
		return
	}
	for i, one := range strings.Split(told, "; ") {
		name, arguments, _ := strings.Cut(one, " ")
		call.ToolCall(i, name, arguments)
	}
	call.Finish("tool_calls", 2)
}

func toolResults(call *testkit.Call) (results []string) {
	for _, message := range call.Request.Messages {
		var text string
		if message.Role == "tool" && json.Unmarshal(message.Content, &text) == nil {
			results = append(results, text)
		}
	}
	return results
}

func offeredTools(t *testing.T, call *testkit.Call) (names []string) {
	var request struct {
		Tools []struct{ Function events.Tool }
	}
	require.NoError(t, json.Unmarshal(call.Body, &request))
	for _, tool := range request.Tools {
		names = append(names, tool.Function.Name)
	}
	return names
}

const noApproval = `"require_approval":"never"`

// mcpTool writes the field tools, with one server whose label is s.
func mcpTool(server *mcpserver.Server, fields ...string) string {
	return fmt.Sprintf(`"tools":[{%s}]`, strings.Join(append(fields, `"type":"mcp","server_label":"s","server_url":"`+server.URL+`"`), ","))
}

func after(response *events.Response) string { return `"previous_response_id":"` + response.ID + `"` }

func inputOf(items ...string) string { return `"input":[` + strings.Join(items, ",") + `]` }

func asInput(items []events.Item) string { return strings.Trim(string(events.JSON(items)), "[]") }

func userSays(text string) string {
	return `{"role":"user","content":` + string(events.JSON(text)) + `}`
}

func approve(request events.Item, yes bool) string {
	return fmt.Sprintf(`{"type":"mcp_approval_response","approval_request_id":%q,"approve":%t,"reason":"Mine."}`, request.ID, yes)
}

func lastItem(response *events.Response) events.Item { return response.Output[len(response.Output)-1] }

func TestTheToolLoop(t *testing.T) {
	t.Parallel()
	host := mcpserver.NewHost(t)
	server, engine, fleet := serve(t, callAsTold, "--mcp-allow", host.URL, "--mcp-max-rounds", "3")
	lastCall := func() *testkit.Call { return engine.Calls()[len(engine.Calls())-1] }
	run := func(name string, test func(*testing.T, *rig.Client, *mcpserver.Server)) {
		t.Run(name, func(t *testing.T) { test(t, server.For(t), host.Add(mcpserver.Options{})) })
	}
	const send = `s__send {"text":"a"}`

	run("a history keeps its calls, and its list is not fetched again", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		first := c.Stream(rig.Ask(send+`; s__fail {"text":"b"}`, streamed, mcpTool(s, noApproval))).End()
		require.Equal(t, []string{
			"mcp_list_tools completed ", `mcp_call completed send{"text":"a"}`, `mcp_call failed fail{"text":"b"}`,
			"message completed Results: send: a, Error: fail: b",
		}, testkit.Outline(first.Output))
		require.Equal(t, 18+3, first.Usage.TotalTokens)

		found := rig.OK[struct{ Data []events.Reference }](c, http.MethodGet, "/v1/responses?item_type=mcp_call&item_status=failed", "")
		require.Equal(t, []events.Reference{{ID: first.ID}}, found.Data)

		chained := c.Create(rig.Ask("And?", after(first), mcpTool(s, noApproval)))
		require.Equal(t, []string{"message completed Results: send: a, Error: fail: b"}, testkit.Outline(chained.Output))
		require.Contains(t, offeredTools(t, lastCall()), "s__send")
		prompt := lastCall().Request.Messages
		c.Create(rig.Ask("", mcpTool(s, noApproval), inputOf(userSays(send+`; s__fail {"text":"b"}`), asInput(first.Output), userSays("And?"))))
		require.Equal(t, prompt, lastCall().Request.Messages, "the same history, sent as input")
		require.Equal(t, 1, s.Count(mcpserver.Send))
	})

	run("an item that comes back without its result is looked up", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		first := c.Create(rig.Ask(send+`; s__fail {"text":"b"}`, mcpTool(s, noApproval)))
		bare := []string{userSays("Hello"), fmt.Sprintf(`{"type":"mcp_list_tools","id":%q,"server_label":"s","tools":[]}`, first.Output[0].ID)}
		for _, call := range first.Output[1:3] {
			bare = append(bare, fmt.Sprintf(`{"type":"mcp_call","id":%q,"server_label":"s","name":%q,"arguments":"{}"}`, call.ID, call.Name))
		}
		again := rig.Ask("", mcpTool(s, noApproval), inputOf(append(bare, userSays("And?"))...))
		restored := c.Create(again)
		require.Equal(t, []string{"message completed Results: send: a, Error: fail: b"}, testkit.Outline(restored.Output))
		require.Equal(t, lastItem(restored).Text(), lastItem(c.Create(rig.Ask("And?", after(restored)))).Text())

		repeated := c.Create(rig.Ask("", inputOf(bare[0], bare[2], bare[2], userSays("And?"))))
		require.Equal(t, 1, strings.Count(lastItem(repeated).Text(), "send: a"), "a result is looked up once")

		require.Equal(t, http.StatusOK, c.Do(http.MethodDelete, "/v1/responses/"+first.ID, "").Status)
		require.Contains(t, lastItem(c.Create(again)).Text(), "Results: The call was made, but its result is no longer available.")
	})

	run("allowed_tools and tool_choice narrow what is offered", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		first := c.Create(rig.Ask("Hello", mcpTool(s, `"allowed_tools":{"read_only":true,"tool_names":["read","send"]}`)))
		require.Equal(t, []string{"s__read"}, offeredTools(t, lastCall()))
		wider := c.Create(rig.Ask("Hello", after(first), mcpTool(s, `"allowed_tools":["read","send"]`)))
		require.Equal(t, events.MCPList, wider.Output[0].Type, "the earlier list lacks a tool")
		require.Equal(t, []string{"s__read", "s__send"}, offeredTools(t, lastCall()))

		before := len(engine.Calls())
		forced := c.Create(rig.Ask(send, mcpTool(s, noApproval), `"tool_choice":{"type":"mcp","server_label":"s","name":"send"}`))
		require.Equal(t, events.Completed, forced.Status)
		require.Equal(t, []string{"s__send"}, offeredTools(t, engine.Calls()[before]))
		require.Contains(t, string(engine.Calls()[before].Body), `"tool_choice":"required"`)
		require.Contains(t, string(lastCall().Body), `"tool_choice":"auto"`)

		c.Create(rig.Ask(send, mcpTool(s, noApproval, `"allowed_tools":["read"]`)))
		require.Equal(t, 1, s.Count(mcpserver.Send), "a tool that is not allowed is not called")
	})

	run("a list in the input has the limits of a listing", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		listOf := func(copies int) string {
			tools := slices.Repeat([]string{`{"name":"send","input_schema":{}}`}, copies)
			return inputOf(`{"type":"mcp_list_tools","server_label":"s","tools":[`+strings.Join(tools, ",")+`]}`, userSays("Hello"))
		}
		tools := strings.Replace(mcpTool(s), "[", `[{"type":"function","name":"s__send"},`, 1)
		require.Len(t, c.Create(rig.Ask("", tools, listOf(events.MaxMCPTools))).Output, 1)
		require.Equal(t, []string{"s__send", "s__send_2"}, offeredTools(t, lastCall()))
		require.Equal(t, events.MCPList, c.Create(rig.Ask("", tools, listOf(events.MaxMCPTools+1))).Output[0].Type)
	})

	run("limits end a model that never stops calling", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		capped := c.Create(rig.Ask("again "+send+"; "+send, mcpTool(s, noApproval), `"max_tool_calls":3`))
		require.Equal(t, 3, s.Count(mcpserver.Send))
		require.Empty(t, offeredTools(t, lastCall()))
		require.Equal(t, events.ReasonMaxToolCalls, capped.IncompleteDetails.Reason)

		endless := c.Create(rig.Ask("again s__put {}", mcpTool(s, noApproval)))
		require.Equal(t, 3, s.Count(mcpserver.Put))
		require.Equal(t, events.ReasonMaxToolCalls, endless.IncompleteDetails.Reason)
		c.Create(rig.Ask("", after(endless), inputOf(), mcpTool(s, noApproval)))
		require.Equal(t, 6, s.Count(mcpserver.Put), "a further response goes on")
	})

	run("more calls than are made at once all get their results", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		const calls, each = 18, 40_000
		large := slices.Repeat([]string{fmt.Sprintf(`s__large {"text":"a","repeat":%d}`, each)}, calls)
		response := c.Create(rig.Ask(strings.Join(large, "; ")+"; own {}", mcpTool(s, noApproval)))
		require.Equal(t, events.Completed, response.Status)
		for _, call := range response.Output[1 : 1+calls] {
			require.Len(t, call.Output.Text, each)
		}
		require.Equal(t, calls, s.Count(mcpserver.Large))
	})

	run("an approval runs its call once, however often it is sent", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		asked := c.Create(rig.Ask(`s__send {"text":"a","gate":"g"}`, mcpTool(s)))
		require.Equal(t, events.MCPApprovalRequest, lastItem(asked).Type)
		require.Zero(t, s.Count(mcpserver.Send))
		approval := rig.Ask("", after(asked), mcpTool(s), inputOf(approve(lastItem(asked), true)), background)

		replies := make([]rig.Reply, 8)
		var all sync.WaitGroup
		for i := range replies {
			all.Go(func() { replies[i] = c.Do(http.MethodPost, "/v1/responses", approval) })
		}
		all.Wait()
		var accepted []events.Response
		for _, reply := range replies {
			if reply.Status == http.StatusConflict {
				require.Equal(t, "approval_already_used", reply.Fault().Code)
				continue
			}
			accepted = append(accepted, events.Response{})
			require.NoError(t, json.Unmarshal(reply.Body, &accepted[len(accepted)-1]))
		}
		require.Len(t, accepted, 1)
		s.Release("g")
		want := []string{`mcp_call completed send{"text":"a","gate":"g"}`, "message completed Results: send: a"}
		done := c.Settled(accepted[0].ID)
		require.Equal(t, want, testkit.Outline(done.Output))
		require.Equal(t, lastItem(asked).ID, done.Output[0].MCP.RequestID)

		require.Equal(t, want, testkit.Outline(c.Settled(c.Create(approval).ID).Output), "a repeat gets the same result")
		c.Create(rig.Ask("", after(done), mcpTool(s), inputOf(approve(lastItem(asked), true), userSays("And?"))))
		require.Equal(t, http.StatusOK, c.Do(http.MethodDelete, "/v1/responses/"+done.ID, "").Status)
		require.Equal(t, "approval_already_used", c.Do(http.MethodPost, "/v1/responses", approval).Fault().Code)
		require.Equal(t, 1, s.Count(mcpserver.Send))
	})

	run("a call that is refused or passed over is not made", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		asked := c.Create(rig.Ask(send, mcpTool(s)))
		refused := c.Create(rig.Ask("", after(asked), mcpTool(s), inputOf(approve(lastItem(asked), false))))
		require.Equal(t, "Results: The call was not made, because the user refused it: Mine.", lastItem(refused).Text())
		passedOver := c.Create(rig.Ask("And?", after(asked), mcpTool(s)))
		require.Equal(t, "Results: The call was not made, because the user has not approved it.", lastItem(passedOver).Text())
		require.Zero(t, s.Count(mcpserver.Send))

		const afterwards = `{"role":"assistant","content":"May I?"}`
		refused = c.Create(rig.Ask("", after(asked), mcpTool(s), inputOf(afterwards, approve(lastItem(asked), false))))
		require.Contains(t, lastItem(refused).Text(), "refused it", "the prompt ends with the refusal, and not with the model's words")

		edited := lastItem(asked)
		edited.Arguments = `{"text":"b"}`
		c.Create(rig.Ask("", after(asked), mcpTool(s), inputOf(string(events.JSON(edited)), approve(edited, true))))
		require.JSONEq(t, `{"text":"a"}`, s.Await(t, mcpserver.Send, 1).Arguments, "the call that was asked for is the one that is made")
	})

	run("approvals work without storage, and in a conversation", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		asked := c.Create(rig.Ask(send, mcpTool(s), unstored))
		history := []string{userSays(send), asInput(asked.Output), approve(lastItem(asked), true)}
		done := c.Create(rig.Ask("", mcpTool(s), unstored, inputOf(history...)))
		later := c.Create(rig.Ask("", mcpTool(s), unstored, inputOf(append(history, asInput(done.Output), userSays("And?"))...)))
		require.Equal(t, []string{"message completed Results: send: a"}, testkit.Outline(later.Output))
		require.Equal(t, 1, s.Count(mcpserver.Send))

		conversation := `"conversation":"` + rig.OK[events.Reference](c, http.MethodPost, "/v1/conversations", "{}").ID + `"`
		asked = c.Create(rig.Ask(send, mcpTool(s), conversation))
		c.Create(rig.Ask("", mcpTool(s), conversation, inputOf(approve(lastItem(asked), true))))
		require.Equal(t, "Results: send: a", lastItem(c.Create(rig.Ask("And?", mcpTool(s), conversation))).Text())
		require.Equal(t, 2, s.Count(mcpserver.Send))
	})

	run("a server that cannot be listed is a 424", func(t *testing.T, c *rig.Client, _ *mcpserver.Server) {
		reply := c.Do(http.MethodPost, "/v1/responses", rig.Ask("Hello", mcpTool(&mcpserver.Server{URL: host.URL + "/none"})))
		require.Equal(t, http.StatusFailedDependency, reply.Status, string(reply.Body))
		require.Equal(t, "external_connector_error", reply.Fault().Type)
	})

	run("bad requests name their fault, and no secret", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		asked := c.Create(rig.Ask(send, mcpTool(s)))
		elsewhere := &mcpserver.Server{URL: "http://me:hunter2@" + rig.FreeAddress(t) + "/mcp?key=hunter2"}
		for want, fields := range map[string][]string{
			"--mcp-allow":                       {mcpTool(elsewhere)},
			"tools[0].connector_id":             {mcpTool(s, `"connector_id":"connector_gmail"`)},
			"tools[0].require_approval":         {mcpTool(s, `"require_approval":"sometimes"`)},
			"tools[0].allowed_tools":            {mcpTool(s, `"allowed_tools":"read"`)},
			"at most 1000 tools":                {mcpTool(s, `"allowed_tools":[`+strings.Repeat(`"a",`, events.MaxMCPTools)+`"a"]`)},
			"may not set Host":                  {mcpTool(s, `"headers":{"host":"hunter2"}`)},
			"a value for X-Key":                 {mcpTool(s, `"headers":{"X-Key":"hunter2\r\nA: b"}`)},
			"together with an Authorization":    {mcpTool(s, `"headers":{"authorization":"hunter2"},"authorization":"hunter2"`)},
			`names the MCP server "t"`:          {mcpTool(s), `"tool_choice":{"type":"mcp","server_label":"t"}`},
			"No mcp_approval_request before it": {mcpTool(s), inputOf(userSays("Hello"), approve(lastItem(asked), true))},
			"must have that server again":       {after(asked), inputOf(approve(lastItem(asked), true))},
		} {
			reply := c.Do(http.MethodPost, "/v1/responses", rig.Ask("Hello", fields...))
			require.Equal(t, http.StatusBadRequest, reply.Status, want)
			require.Contains(t, reply.Fault().Message, want)
			require.NotContains(t, string(reply.Body), "hunter2")
		}
	})

	run("Messages shows the same loop", func(t *testing.T, c *rig.Client, s *mcpserver.Server) {
		type message struct {
			Content    json.RawMessage `json:"content"`
			StopReason string          `json:"stop_reason"`
		}
		ask := func(messages ...string) message {
			return rig.OK[message](c, http.MethodPost, "/v1/messages", fmt.Sprintf(`{"model":%q,"max_tokens":99,"messages":[%s],
				"mcp_servers":[{"type":"url","name":"s","url":%q,"authorization_token":"hunter2"}],
				"tools":[{"type":"mcp_toolset","mcp_server_name":"s","default_config":{"enabled":false},"configs":{"send":{"enabled":true}}}]}`,
				testkit.Model, strings.Join(messages, ","), s.URL))
		}
		first := ask(userSays(send))
		require.Equal(t, []string{"s__send"}, offeredTools(t, lastCall()))
		require.Equal(t, "Bearer hunter2", s.Await(t, mcpserver.Send, 1).Header.Get("Authorization"))
		var blocks []events.Reference
		require.NoError(t, json.Unmarshal(first.Content, &blocks))
		require.JSONEq(t, fmt.Sprintf(`[{"type":"mcp_tool_use","id":%[1]q,"server_name":"s","name":"send","input":{"text":"a"}},
			{"type":"mcp_tool_result","tool_use_id":%[1]q,"is_error":false,"content":[{"type":"text","text":"send: a"}]},
			{"type":"text","text":"Results: send: a"}]`, blocks[0].ID), string(first.Content))
		require.Equal(t, "end_turn", first.StopReason)

		second := ask(userSays(send), `{"role":"assistant","content":`+string(first.Content)+`}`, userSays("And?"))
		require.JSONEq(t, `[{"type":"text","text":"Results: send: a"}]`, string(second.Content))
		require.Contains(t, string(lastCall().Body), `"name":"s__send","arguments"`)

		paused := ask(userSays("again " + send))
		require.Equal(t, "pause_turn", paused.StopReason)
		ask(userSays("again "+send), `{"role":"assistant","content":`+string(paused.Content)+`}`)
		require.Equal(t, 1+3+3, s.Count(mcpserver.Send))
	})

	result := fleet.Run("audit")
	require.Zero(t, result.Code, result.Stdout+result.Stderr)
}
