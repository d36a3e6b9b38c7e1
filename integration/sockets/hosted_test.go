package sockets

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

func TestWhatTheServerDoesItself(t *testing.T) {
	t.Parallel()
	host := mcpserver.NewHost(t)
	server, e, _ := serve(t, "--mcp-allow", host.URL)
	run := subtests(t, server)
	mcpTool := func(tools *mcpserver.Server, approval string) string {
		return fmt.Sprintf(`"tools":[{"type":"mcp","server_label":"s","server_url":%q,"require_approval":%q}]`, tools.URL, approval)
	}

	run("a steer lets a running tool finish", func(t *testing.T, c *rig.Client) {
		s, tools := c.Dial(), host.Add(mcpserver.Options{})
		const question = `use s__send {"text":"a","gate":"held"}`
		id := begin(s, "", rig.Ask(question, unstored, mcpTool(tools, "never")), events.ResponseCreated)
		tools.Await(t, mcpserver.Send, 1)
		steer(t, s, "", id, "after the tool")
		awaitDelta(t, c, id, events.KindSteer)
		tools.Release("held")
		steered := s.End("")
		require.Equal(t, events.ReasonSteered, steered.IncompleteDetails.Reason)
		require.Equal(t, events.Completed, steered.Output[1].Status)
		require.Equal(t, []string{"message completed ok"}, testkit.Outline(s.End("").Output))
		require.Equal(t, []string{"user: " + question, "assistant:", "tool: send: a", "user: after the tool"}, e.prompt(t, "after the tool"))
		require.Equal(t, 1, tools.Count(mcpserver.Send))
	})

	run("a steer waits for an approval, which runs its call once", func(t *testing.T, c *rig.Client) {
		s, tools := c.Dial(), host.Add(mcpserver.Options{})
		id := begin(s, "", rig.Ask("approve this", unstored, mcpTool(tools, "always")), events.ResponseCreated)
		awaitDelta(t, c, id, events.KindCall)
		steer(t, s, "", id, "once approved")
		e.open("approve this")
		request := s.End("").Output[1]
		require.Equal(t, events.MCPApprovalRequest, request.Type)
		stub := fmt.Sprintf(`"type":"mcp_approval_response","approval_request_id":%q`, request.ID)
		require.JSONEq(t, "[{"+stub+"}]", string(s.Until("", steerPending).RequiredInput))

		approved := s.Run("", rig.Ask("", unstored, after(id), mcpTool(tools, "always"), `"input":[{`+stub+`,"approve":true}]`))
		require.Equal(t, []string{`mcp_call completed send{"text":"b"}`, "message completed ok"}, testkit.Outline(approved.Output))
		require.Contains(t, e.prompt(t, "once approved"), "tool: send: b")
		s.Run("", rig.Ask("hi", unstored, after(approved.ID), mcpTool(tools, "always")))
		require.Equal(t, 1, tools.Count(mcpserver.Send))
	})

	run("a chain goes on from its compaction", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		e.open("pause long ago")
		old := s.Run("", rig.Ask("pause long ago", unstored))
		latest := s.Run("", rig.Ask("lately", unstored, after(old.ID)))
		compacted := s.Run("", rig.Ask("", unstored, after(latest.ID), `"input":[{"type":"compaction_trigger"}]`))
		require.Equal(t, []string{"compaction completed "}, testkit.Outline(compacted.Output))
		s.Run("", rig.Ask("since then", unstored, after(compacted.ID)))
		require.NotContains(t, e.prompt(t, "since then"), "assistant: one two")

		const threshold = `"context_management":[{"type":"compaction","compact_threshold":1000}]`
		sendSteer(s, begin(s, "", rig.Ask("pause compacting", threshold), events.TextDelta), `"x"`)
		requireReturned(t, s, "", "steering_not_supported", `"x"`)
	})
}
