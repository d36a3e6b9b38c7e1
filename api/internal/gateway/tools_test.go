package gateway_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/api/internal/gateway"
	"respool/events"
	"respool/internal/foldversion"
)

const (
	tideTool     = `{"type":"function","name":"tide"}`
	berthTool    = `{"type":"function","name":"berth"}`
	deferredTool = `{"type":"function","name":"berth","defer_loading":true}`
	harbourTools = `{"type":"namespace","name":"harbour","tools":[` + deferredTool + `,{"type":"custom","name":"log"}]}`
	searchTool   = `{"type":"tool_search","execution":"client","parameters":{"type":"object"}}`
)

func offered(prompt *events.Prompt) (names []string) {
	for _, tool := range prompt.Request.Tools {
		names = append(names, tool.Name)
	}
	return names
}

// histories returns, for each way in which items can reach a later request, the fields of one that follows them with "hi".
func (f fixture) histories(items string) map[string]string {
	f.t.Helper()
	parent := f.exchange(`"input":[`+hi+`,`+items+`]`, "")
	stored, err := f.InputItems(f.t.Context(), f.tenant, parent.ID)
	require.NoError(f.t, err)
	var references []string
	for _, item := range stored {
		references = append(references, fmt.Sprintf(`{"type":"item_reference","id":%q}`, item.ID))
	}
	conversation, err := f.CreateConversation(f.t.Context(), f.tenant, nil, stored)
	require.NoError(f.t, err)
	listed := strings.Trim(string(events.JSON(stored)), "[]")
	return map[string]string{
		"sent":         `"input":[` + hi + `,` + items + `,` + hi + `]`,
		"as listed":    `"input":[` + listed + `,` + hi + `]`,
		"referenced":   `"input":[` + strings.Join(references, ",") + `,` + hi + `]`,
		"ancestor":     fmt.Sprintf(`"input":"hi","previous_response_id":%q`, parent.ID),
		"conversation": fmt.Sprintf(`"input":"hi","conversation":%q`, conversation.ID),
	}
}

// between returns the lines of a prompt from histories that stand for its items.
func between(prompt *events.Prompt) []string {
	lines := slices.DeleteFunc(script(prompt), func(line string) bool { return line == "assistant: " })
	return lines[1 : len(lines)-1]
}

func TestItemsOfContextReachTheModelAsMessages(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const items = `{"type":"function_call_output","name":"alarm","namespace":"bridge","output":"Dragging"},
		{"type":"custom_tool_call_output","call_id":null,"output":[{"type":"input_text","text":"Aground"}]},
		{"type":"agent_message","author":"/master","recipient":"/mate","content":[
			{"type":"input_text","text":"Payload:"},{"type":"encrypted_content","encrypted_content":"Sound the bilge"}]},
		{"type":"clock_call","call_id":"c"},{"type":"clock_call_output","call_id":"c","output":"2026-01-02T03:04:05Z"},
		{"type":"current_time_reminder","current_time":"2026-01-02T04:00:00Z"}`
	for way, fields := range f.histories(items) {
		require.Equal(t, []string{
			"user: <tool_output name=\"bridge__alarm\">\nDragging\n</tool_output>",
			"user: <tool_output>\nAground\n</tool_output>",
			"user: Message from /master to /mate:\nPayload:\nSound the bilge",
			"developer: The current time is 2026-01-02T03:04:05Z.",
			"developer: The current time is 2026-01-02T04:00:00Z.",
		}, between(f.in("responses", fields)), way)
	}

	_, err := f.tryIn("responses", `"input":[{"type":"agent_message","content":[
		{"type":"encrypted_content","encrypted_content":"gAAAAA`+strings.Repeat("Bx_-", 24)+`=="}]}]`)
	require.Equal(t, "input[0].content[0].encrypted_content", requireProblem(t, err, http.StatusBadRequest).Param)
}

func TestToolsDeclaredInAHistoryAreOffered(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const items = `{"type":"additional_tools","role":"developer","tools":[` + harbourTools + `,{"type":"clock"},
		{"type":"function","name":"tide","description":"newer"}]}`
	for way, fields := range f.histories(items) {
		prompt := f.in("responses", fields+`,"tools":[`+tideTool+`],"tool_choice":{"type":"custom","name":"log"}`)
		r := prompt.Request
		require.Equal(t, []string{"tide", "harbour__berth", "harbour__log"}, offered(prompt), way)
		require.Equal(t, "newer", *r.Tools[0].Description)
		require.Equal(t, events.Route{Namespace: "harbour", Name: "log", Custom: true}, r.Routes[r.ToolChoice.Name])
		require.Len(t, r.Declared, 1)
		require.Empty(t, between(prompt), way)
	}
	f.refusal(`"input":[`+items+`]`, http.StatusBadRequest)
}

func TestASearchLoadsTheToolsThatItFinds(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const tools = `,"tools":[` + searchTool + `,` + deferredTool + `,` + harbourTools + `]`
	require.Equal(t, []string{"tool_search", "harbour__log"}, offered(f.in("responses", `"input":"hi"`+tools)))
	forced := f.in("responses", `"input":"hi","tool_choice":`+berthTool+tools)
	require.Equal(t, []string{"tool_search", "berth", "harbour__log"}, offered(forced))
	allowed := f.in("responses", `"input":"hi","tool_choice":{"type":"allowed_tools","tools":[{"type":"tool_search"}]}`+tools)
	require.Equal(t, []string{"tool_search"}, allowed.Request.ToolChoice.Allowed)

	const items = `{"type":"tool_search_call","call_id":"s","execution":"client","arguments":{"query":"moor"}},
		{"type":"tool_search_output","call_id":"s","execution":"client","tools":[` + tideTool + `,
			{"type":"namespace","name":"harbour","tools":[` + deferredTool + `]}]}`
	for way, fields := range f.histories(items) {
		prompt := f.in("responses", fields+tools)
		require.Equal(t, []string{"tool_search", "harbour__berth", "harbour__log", "tide"}, offered(prompt), way)
		require.Equal(t, []string{
			`tool_search: {"query":"moor"}`,
			"function_call_output: The tool tide is now available.\nThe tool harbour__berth is now available.",
		}, between(prompt), way)
	}
}

func TestASearchThatAProviderWouldRunIsLeftOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const items = `{"type":"tool_search_call","call_id":null,"execution":"server","arguments":{}},
		{"type":"tool_search_output","call_id":null,"execution":"server","tools":[` + tideTool + `]}`
	for way, fields := range f.histories(items) {
		prompt := f.in("responses", fields+`,"tools":[{"type":"tool_search"},`+deferredTool+`]`)
		require.Equal(t, []string{"berth", "tide"}, offered(prompt), way)
		require.Empty(t, between(prompt), way)
	}
	prompt := f.in("messages", `"messages":[`+hi+`],"tools":[{"name":"tide"},{"name":"berth","defer_loading":true},
		{"type":"tool_search_tool_regex_20251119","name":"tool_search_tool_regex"}]`)
	require.Equal(t, []string{"tide", "berth"}, offered(prompt))
}

func TestAConfigurationUpdateLastsUntilTheNext(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	update := func(fields string) string { return `{"type":"configuration_update",` + fields + `}` }
	const tools = `,"reasoning":{"effort":"low"},"tools":[` + tideTool + `,` + harbourTools + `]`
	items := strings.Join([]string{
		update(`"reasoning":{"effort":"high"},"tools":{"remove":[{"type":"namespace","name":"harbour"},{"type":"clock"}]}`),
		update(`"text":{"format":{"type":"json_schema","schema":{"type":"object"}}},"tools":{"add":[{"definition":` + berthTool + `}]}`),
		update(`"reasoning":{"effort":"xhigh"},"tools":{"add":[{"reference":{"type":"custom","namespace":"harbour","name":"log"}}]}`),
	}, ",")
	for way, fields := range f.histories(items) {
		prompt := f.in("responses", fields+tools)
		require.Equal(t, []string{"tide", "harbour__log", "berth"}, offered(prompt), way)
		require.Equal(t, "xhigh", prompt.Request.ReasoningEffort)
		require.JSONEq(t, `{"type":"object"}`, string(prompt.Request.Format.Schema))
		require.Empty(t, between(prompt), way)
	}
	for way, fields := range f.histories(update(`"tools":{"replace":[]}`)) {
		require.Empty(t, offered(f.in("responses", fields+tools)), way)
		require.Equal(t, "tool_choice", f.refusal(fields+tools+`,"tool_choice":`+tideTool, http.StatusBadRequest).Param)
	}
	for fields, param := range map[string]string{
		`"reasoning":{"effort":"vast"}`:                                                "input[0].reasoning.effort",
		`"tools":{"add":[{}]}`:                                                         "input[0].tools.add[0]",
		`"tools":{"replace":[],"remove":[` + tideTool + `]}`:                           "input[0].tools.replace",
		`"tools":{"remove":[` + strings.Repeat(tideTool+",", 10_000) + tideTool + `]}`: "input",
	} {
		_, err := f.tryIn("responses", `"input":[`+update(fields)+`,`+hi+`]`)
		require.Equal(t, param, requireProblem(t, err, http.StatusBadRequest).Param)
	}
}

func TestAToolReferenceLoadsADeferredTool(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const (
		tools  = `,"tools":[{"name":"find"},{"name":"tide","defer_loading":true},{"name":"berth","defer_loading":true}]`
		result = "The tool tide is now available.\nThe tool gone is not available."
	)
	require.Equal(t, []string{"find"}, offered(f.in("messages", `"messages":[`+hi+`]`+tools)))
	prompt := f.in("messages", withResult(`"content":[
		{"type":"tool_reference","tool_name":"tide"},{"type":"tool_reference","tool_name":"gone"}]`)+tools)
	require.Equal(t, []string{"find", "tide"}, offered(prompt))
	require.Equal(t, result, prompt.Items[2].Text())

	prompt = f.in("chat", `"tools":[{"function":{"name":"find"}},{"function":{"name":"tide"},"defer_loading":true},
			{"function":{"name":"berth","defer_loading":true}}],
		"messages":[`+hi+`,{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"find"}}]},
			{"role":"tool","tool_call_id":"a","content":[{"type":"tool_reference","name":"tide"},{"type":"tool_reference","name":"gone"}]}]`)
	require.Equal(t, []string{"find", "tide"}, offered(prompt))
	require.Equal(t, result, prompt.Items[2].Text())

	called := f.in("messages", withResult(`"content":"none"`)+`,"tools":[{"name":"tide"},{"name":"find","defer_loading":true}]`)
	require.Equal(t, []string{"tide", "find"}, offered(called))
	onlyDeferred := f.in("messages", `"messages":[`+hi+`],"tools":[{"name":"tide","defer_loading":true}]`)
	require.Equal(t, []string{"tide"}, offered(onlyDeferred))
}

func TestASystemMessageChangesTheTools(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	prompt := f.in("messages", `"tools":[{"name":"find"},{"name":"tide","defer_loading":true}],"messages":[`+hi+`,
		{"role":"system","content":[
			{"type":"tool_removal","tool":{"type":"tool_reference","name":"find"}},
			{"type":"tool_addition","tool":{"type":"tool_reference","name":"tide"}},
			{"type":"tool_addition","tool":{"type":"tool_definition","definition":{"name":"berth"}}}]}]`)
	require.Equal(t, []string{"tide", "berth"}, offered(prompt))
	require.Equal(t, []string{"user: hi"}, script(prompt))

	prompt = f.in("chat", `"tool_choice":"required","messages":[`+hi+`,{"role":"system","tools":[{"function":{"name":"tide"}}]}]`)
	require.Equal(t, []string{"tide"}, offered(prompt))
	require.Equal(t, []string{"user: hi"}, script(prompt))
}

func TestARequestMayHave10000Tools(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var tools []string
	for i := range 10_000 {
		tools = append(tools, fmt.Sprintf(`{"type":"function","name":"t%d"}`, i))
	}
	list := `"tools":[` + strings.Join(tools, ",") + `],`
	require.Len(t, offered(f.in("responses", list+`"input":"hi"`)), 10_000)
	oneMore := `"input":[` + hi + `,{"type":"additional_tools","tools":[` + tideTool + `]}]`
	require.Equal(t, "tools", f.refusal(list+oneMore, http.StatusBadRequest).Param)
}

func TestWhatAnOlderFoldWouldIgnoreIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	wholeCalls := func(fields string) *gateway.Prepared {
		prepared := f.prepare(fields)
		prepared.Prompt.Request.WholeCalls = true
		return prepared
	}
	needNewer := []*gateway.Prepared{
		wholeCalls(`"input":"hi","tools":[` + tideTool + `]`),
		f.prepare(`"input":"hi","tools":[` + searchTool + `]`),
		f.prepare(`"input":"hi","prompt_cache_options":{"prewarm":true}`),
	}
	_, err := f.Store.RenewLeasesUpTo(t.Context(), "projector", time.Hour, foldversion.First)
	require.NoError(t, err)
	for _, prepared := range needNewer {
		_, err := f.Accept(t.Context(), prepared, false, nil)
		require.Equal(t, "projector_too_old", requireProblem(t, err, http.StatusServiceUnavailable).Code)
	}
	require.Zero(t, f.storedResponses())
	f.acceptPrepared(wholeCalls(`"input":"hi"`), false, nil)

	_, err = f.Store.RenewLeasesUpTo(t.Context(), "projector", time.Hour, foldversion.Newest)
	require.NoError(t, err)
	for _, prepared := range needNewer {
		f.replica().acceptPrepared(prepared, false, nil)
	}
}
