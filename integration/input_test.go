package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// withTide has the start of a request with the tool tide, by the path of each dialect. A test adds fields and the closing brace.
var withTide = map[string]string{
	"/v1/responses": `{"model":"` + testkit.Model + `","input":"hi",` + tide,
	"/v1/chat/completions": `{"model":"` + testkit.Model + `","messages":[{"role":"user","content":"hi"}],
		"tools":[{"type":"function","function":{"name":"tide"}}]`,
	"/v1/messages": `{"model":"` + testkit.Model + `","max_tokens":99,"messages":[{"role":"user","content":"hi"}],
		"tools":[{"name":"tide"}]`,
}

func TestWholeCallsShowNothingOfACutCall(t *testing.T) {
	t.Parallel()
	script := func(call *testkit.Call) {
		call.ToolCall(0, "tide", `{"port":"Oban"}`)
		call.ToolCall(1, "tide", `{"port":"Bre`)
		call.Finish("length", 9)
	}
	byDefault, _, _ := serve(t, script)
	byFlag, _, _ := serve(t, script, "--whole-calls")
	for _, c := range []struct {
		server *rig.Process
		field  string
		whole  bool
	}{{byDefault, "null", false}, {byDefault, "true", true}, {byFlag, "null", true}, {byFlag, "false", false}} {
		for path, request := range withTide {
			for _, stream := range []bool{false, true} {
				reply := c.server.Do(http.MethodPost, path, fmt.Sprintf(`%s,"whole_calls":%s,"stream":%t}`, request, c.field, stream))
				body := string(reply.Body)
				require.Contains(t, body, "Oban")
				require.Equal(t, !c.whole, strings.Contains(body, "Bre") || strings.Contains(body, `"input":{}}]`), body)
				if path != "/v1/responses" {
					// Some clients run a call that has a name and no arguments.
					wantCalls := map[bool]int{true: 1, false: 2}[c.whole]
					require.Equal(t, wantCalls, strings.Count(body, `"name":"tide"`), body)
				}
			}
		}
	}
}

func TestAWarmUpReturnsNoOutput(t *testing.T) {
	t.Parallel()
	server, engine, fleet := serve(t, func(call *testkit.Call) {
		call.Say("High")
		call.Finish("length", 1)
	}, "--store-all")
	const prewarm = `"prompt_cache_options":{"prewarm":true}`
	warmed := server.Stream(rig.Ask("hi", prewarm, streamed, `"text":{"format":{"type":"json_object"}}`)).End()
	require.Equal(t, events.Completed, warmed.Status)
	require.Empty(t, warmed.Output)
	require.Zero(t, warmed.Usage.OutputTokens)
	require.Positive(t, warmed.Usage.InputTokens)

	chat := server.Do(http.MethodPost, "/v1/chat/completions", withTide["/v1/chat/completions"]+","+prewarm+"}")
	require.Contains(t, string(chat.Body), `"content":""`)
	message := rig.OK[anthropic.Message](server.Client, http.MethodPost, "/v1/messages", withTide["/v1/messages"]+`,"max_tokens":0}`)
	require.Empty(t, message.Content)
	require.Equal(t, anthropic.StopReasonMaxTokens, message.StopReason)

	require.Len(t, engine.Calls(), 3)
	for _, call := range engine.Calls() {
		require.Equal(t, 1, call.Request.MaxTokens)
	}
	audit := fleet.Run("audit")
	require.Zero(t, audit.Code, audit.Stdout, audit.Stderr)
	require.NotContains(t, audit.Stdout, "budget")
}

func TestAClientRunsAToolSearch(t *testing.T) {
	t.Parallel()
	server, engine, fleet := serve(t, func(call *testkit.Call) {
		if call.Last("tool") == "" {
			call.ToolCall(0, "tool_search", `{"query":"tides"}`)
		} else {
			call.ToolCall(0, "sea__tide", `{"port":"Oban"}`)
		}
		call.Finish("tool_calls", 9)
	})
	const tools = `"tools":[{"type":"tool_search","execution":"client","parameters":{"type":"object"}},{"type":"clock"}]`
	first := server.Stream(rig.Ask("hi", tools, streamed)).End()
	require.Equal(t, []string{`tool_search_call completed tool_search{"query":"tides"}`}, testkit.Outline(first.Output))

	second := server.Create(fmt.Sprintf(`{"model":%q,"previous_response_id":%q,%s,"input":[{"type":"tool_search_output","call_id":%q,
		"tools":[{"type":"namespace","name":"sea","tools":[{"type":"function","name":"tide","defer_loading":true}]}]}]}`,
		testkit.Model, first.ID, tools, first.Output[0].CallID))
	require.Equal(t, []string{`function_call completed tide{"port":"Oban"}`}, testkit.Outline(second.Output))
	require.Equal(t, "sea", second.Output[0].Namespace)
	require.Contains(t, string(engine.Calls()[1].Body), `"function":{"name":"sea__tide"`)

	audit := fleet.Run("audit")
	require.Zero(t, audit.Code, audit.Stdout, audit.Stderr)
}

func TestAnthropicsSDKListsTheModels(t *testing.T) {
	t.Parallel()
	server, _, _ := serve(t, sayOK)
	client := anthropic.NewClient(option.WithBaseURL(server.URL), option.WithAPIKey("none"))
	pages := client.Models.ListAutoPaging(t.Context(), anthropic.ModelListParams{})
	require.True(t, pages.Next(), pages.Err())
	model := pages.Current()
	require.Equal(t, testkit.Model, model.DisplayName)
	require.EqualValues(t, "model", model.Type)
	require.NotZero(t, model.CreatedAt)
	require.False(t, pages.Next())
	require.NoError(t, pages.Err())
}
