package integration

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

type compacted struct {
	ID     string        `json:"id"`
	Object string        `json:"object"`
	Output []events.Item `json:"output"`
	Usage  events.Usage  `json:"usage"`
}

// summariseOrCall plays a model that writes a summary when it is asked to, and cuts one of a history that says so.
func summariseOrCall(call *testkit.Call) {
	prompt := string(call.Body)
	switch {
	case strings.Contains(call.Last("user"), "write a summary") && strings.Contains(prompt, "Endless"):
		call.Say("THE GI")
		call.Finish("length", 2)
	case strings.Contains(call.Last("user"), "write a summary"):
		call.Say("THE GIST")
		call.Finish("stop", 2)
	case strings.Contains(prompt, "THE GIST"):
		call.Say("From the gist.")
		call.Finish("stop", 1)
	default:
		callAsTold(call)
	}
}

func TestCompaction(t *testing.T) {
	t.Parallel()
	tools := mcpserver.Start(t, mcpserver.Options{})
	server, engine, fleet := serve(t, summariseOrCall, "--mcp-allow", tools.URL)
	lastPrompt := func() string { return string(engine.Calls()[len(engine.Calls())-1].Body) }
	run := func(name string, test func(*testing.T, *rig.Client)) {
		t.Run(name, func(t *testing.T) { test(t, server.For(t)) })
	}
	const (
		route     = "/v1/responses/compact"
		rule      = `{"role":"developer","content":"Be brief."}`
		oldAnswer = `{"role":"assistant","content":"Old answer"}`
		trigger   = `{"type":"compaction_trigger"}`
		threshold = `"context_management":[{"type":"compaction","compact_threshold":1000}]`
	)
	history := strings.Join([]string{rule, userSays("Old question"), oldAnswer}, ",")
	var item string

	run("the route returns the user's messages and one item, which stands for the rest", func(t *testing.T, c *rig.Client) {
		got := rig.OK[compacted](c, http.MethodPost, route, rig.Ask("", inputOf(history), `"text":{"format":{"type":"json_object"}}`, tide))
		require.Contains(t, lastPrompt(), "Old answer")
		require.NotContains(t, lastPrompt(), "json_object")
		require.NotContains(t, lastPrompt(), "tide")
		require.Equal(t, "response.compaction", got.Object)
		require.Equal(t, []string{"message completed Old question", "compaction completed "}, testkit.Outline(got.Output))
		require.Equal(t, 2, got.Usage.OutputTokens)
		item = asInput(got.Output[1:])
		require.NotContains(t, item, "GIST")

		c.Create(rig.Ask("", inputOf(asInput(got.Output), userSays("New"))))
		require.Regexp(t, "Be brief.*Old question.*THE GIST.*New", lastPrompt())
		c.Create(rig.Ask("", inputOf(item, userSays("New"))))
		require.Regexp(t, "Be brief.*THE GIST.*New", lastPrompt())
		c.Create(rig.Ask("", inputOf(history, item, userSays("New"))))
		require.NotContains(t, lastPrompt(), "Old")
		require.Equal(t, 1, strings.Count(lastPrompt(), "Be brief"))

		reply := c.Do(http.MethodPost, "/v1/responses", rig.Ask("New", `"previous_response_id":"`+got.ID+`"`))
		require.Equal(t, "previous_response_not_found", reply.Fault().Code)
	})

	run("the route takes a chain", func(t *testing.T, c *rig.Client) {
		second := c.Create(rig.Ask("Two", after(c.Create(rig.Ask("One")))))
		got := rig.OK[compacted](c, http.MethodPost, route, rig.Ask("", after(second), inputOf()))
		require.Equal(t, []string{"message completed One", "message completed Two", "compaction completed "}, testkit.Outline(got.Output))
	})

	run("a history may end in an answer that was cut", func(t *testing.T, c *rig.Client) {
		cut := `{"role":"assistant","content":"Half an","status":"incomplete"}`
		rig.OK[compacted](c, http.MethodPost, route, rig.Ask("", inputOf(userSays("One"), cut)))
		require.Regexp(t, "Half an.*write a summary", lastPrompt())
		require.NotContains(t, lastPrompt(), "continue_final_message")
	})

	run("a trigger makes the item a response's whole output", func(t *testing.T, c *rig.Client) {
		response := c.Stream(rig.Ask("", streamed, inputOf(history, trigger), mcpTool(tools))).End()
		require.Equal(t, events.Completed, response.Status)
		require.Equal(t, []string{"compaction completed "}, testkit.Outline(response.Output))
		c.Create(rig.Ask("New", after(response)))
		require.Regexp(t, "Be brief.*THE GIST.*New", lastPrompt())
		require.NotContains(t, lastPrompt(), "Old")
	})

	run("a threshold compacts a long history, and the response goes on", func(t *testing.T, c *rig.Client) {
		short := c.Create(rig.Ask("", threshold, inputOf(history, userSays("New"))))
		require.Len(t, short.Output, 1)
		long := c.Stream(rig.Ask("", streamed, threshold, inputOf(userSays(strings.Repeat("Old ", 2000)), oldAnswer, userSays("New")))).End()
		require.Equal(t, []string{"compaction completed ", "message completed From the gist."}, testkit.Outline(long.Output))
		require.Equal(t, 3, long.Usage.OutputTokens)
		require.Regexp(t, "THE GIST.*New", lastPrompt())

		next := c.Create(rig.Ask("More", threshold, after(long)))
		require.Len(t, next.Output, 1)
		require.Regexp(t, "THE GIST.*New.*From the gist.*More", lastPrompt())
		require.NotContains(t, lastPrompt(), "Old")
	})

	run("a tool's result can pass the threshold", func(t *testing.T, c *rig.Client) {
		response := c.Create(rig.Ask(`s__large {"text":"row ","repeat":2000}`, threshold, mcpTool(tools, noApproval)))
		require.Equal(t, []string{"compaction completed ", "message completed From the gist."}, testkit.Outline(response.Output[2:]))
		require.NotContains(t, lastPrompt(), "row row")
		require.Contains(t, lastPrompt(), "s__send", "the tools are still offered")
	})

	run("a summary that was cut is an error", func(t *testing.T, c *rig.Client) {
		reply := c.Do(http.MethodPost, route, rig.Ask("Endless"))
		require.Equal(t, http.StatusBadGateway, reply.Status)
		require.Contains(t, reply.Fault().Message, "cut short")
		response := c.Stream(rig.Ask(strings.Repeat("Endless ", 2000), streamed, threshold)).End()
		require.Equal(t, events.Failed, response.Status)
		require.Empty(t, response.Output)
	})

	run("bad requests name their fault", func(t *testing.T, c *rig.Client) {
		for param, field := range map[string]string{
			"input[0]": inputOf(trigger, userSays("New")),
			"input":    inputOf(trigger),
			"context_management[0].compact_threshold": `"context_management":[{"type":"compaction","compact_threshold":999}]`,
			"context_management[0].type":              `"context_management":[{"type":"trim"}]`,
			"input[0].encrypted_content":              inputOf(strings.Replace(item, `"compaction"`, `"reasoning"`, 1), userSays("New")),
		} {
			reply := c.Do(http.MethodPost, "/v1/responses", rig.Ask("New", field))
			require.Equal(t, http.StatusBadRequest, reply.Status, param)
			require.Equal(t, param, reply.Fault().Param)
		}
		require.Equal(t, "stream", c.Do(http.MethodPost, route, rig.Ask("New", streamed)).Fault().Param)
	})

	result := fleet.Run("audit")
	require.Zero(t, result.Code, result.Stdout+result.Stderr)

	run("another tenant cannot use the item", func(t *testing.T, c *rig.Client) {
		key := strings.TrimSpace(fleet.Run("keys", "create", "--tenant", "other").Stdout)
		other := c.With("Authorization", "Bearer "+key)
		testkit.Until(t, "the key is known", func() bool { return c.Do(http.MethodGet, "/v1/models", "").Status == http.StatusUnauthorized })
		reply := other.Do(http.MethodPost, "/v1/responses", rig.Ask("", inputOf(item, userSays("New"))))
		require.Equal(t, "invalid_encrypted_content", reply.Fault().Code)
	})
}
