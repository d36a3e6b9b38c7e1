package sockets

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

const (
	steerAccepted = "response.steer.accepted"
	steerPending  = "response.steer.pending"
	steerFailed   = "response.steer.failed"
)

// sendSteer takes the input as JSON.
func sendSteer(s *rig.Socket, id, input string) {
	s.Send(fmt.Sprintf(`{"type":"response.steer","previous_response_id":%q,"input":%s}`, id, input))
}

// steer returns the id of a steer that must be accepted.
func steer(t *testing.T, s *rig.Socket, lane, id, text string) string {
	t.Helper()
	sendSteer(s, id, string(events.JSON(text)))
	accepted := s.Until(lane, steerAccepted)
	require.Equal(t, id, accepted.Steer.PreviousResponseID)
	require.NotEmpty(t, accepted.Steer.ID)
	require.Equal(t, len(s.Stream(lane).Seen)-1, accepted.Sequence)
	return accepted.Steer.ID
}

// requireReturned reads the failure of a steer, which must give the input back.
func requireReturned(t *testing.T, s *rig.Socket, lane, code, input string) rig.Message {
	t.Helper()
	failed := s.Until(lane, steerFailed)
	require.Equal(t, code, failed.Error.Code, "%s", failed.Raw)
	require.JSONEq(t, input, string(failed.Steer.Input))
	return failed
}

// awaitDelta waits until the projector has stored an order as a delta of a response.
func awaitDelta(t *testing.T, c *rig.Client, id string, kind events.DeltaKind) {
	t.Helper()
	testkit.Until(t, fmt.Sprintf("the log has the delta %s", kind), func() bool {
		return strings.Contains(string(c.Do("GET", "/v1/responses/"+id+"/audit", "").Body), fmt.Sprintf(`"kind":%q`, kind))
	})
}

func TestSteer(t *testing.T) {
	t.Parallel()
	server, e, _ := serve(t)
	run := subtests(t, server)

	run("the open item is finished, and a successor takes the input", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		settings := `"instructions":"Be brief.","temperature":0.5,"max_output_tokens":77,` + tide
		id := begin(s, "lane", rig.Ask("ponder tides", settings), events.ReasoningDelta)
		first := steer(t, s, "lane", id, "in Wales")
		sendSteer(s, id, `[{"type":"message","role":"user","content":[{"type":"input_text","text":"in winter"}]}]`)
		require.NotEqual(t, first, s.Until("lane", steerAccepted).Steer.ID)
		s.Create("lane", rig.Ask("queued behind"))
		awaitDelta(t, c, id, events.KindSteer)
		e.open("ponder tides")

		steered := s.End("lane")
		require.Equal(t, events.Incomplete, steered.Status)
		require.Equal(t, events.ReasonSteered, steered.IncompleteDetails.Reason)
		require.Len(t, steered.Output, 1)
		require.Equal(t, events.Completed, steered.Output[0].Status)
		testkit.Receive(t, "the engine to be hung up on", e.asked(t, "ponder tides").Gone)

		successor := s.End("lane")
		require.Equal(t, events.Completed, successor.Status)
		require.Equal(t, id, *successor.PreviousResponseID)
		require.Equal(t, steered.Tools, successor.Tools)
		require.InDelta(t, 0.5, successor.Temperature, 0)
		require.Equal(t, 77, e.asked(t, "in winter").Request.MaxTokens)
		require.Equal(t, []string{"system: Be brief.", "user: ponder tides", "user: in Wales", "user: in winter"},
			e.prompt(t, "in winter"))
		require.Nil(t, s.End("lane").PreviousResponseID)
		require.Equal(t, steered, c.Get(id))

		sendSteer(s, id, `"late"`)
		requireReturned(t, s, "lane", "response_not_active", `"late"`)
		sendSteer(s, successor.ID, `"late"`)
		require.Empty(t, requireReturned(t, s, "lane", "response_already_completed", `"late"`).Steer.ID)
	})

	run("a response with no output ends at once, and its successor can be steered", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		s.Create("", rig.Ask("silence at first", unstored))
		steer(t, s, "", s.Until("", events.ResponseCreated).Response.ID, "pause successor")
		require.Empty(t, s.End("").Output)
		s.Until("", events.TextDelta)
		steer(t, s, "", s.Stream("").ID(), "once more")
		e.open("pause successor")
		require.Equal(t, events.Completed, s.End("").Status, "it finished first")
		require.False(t, s.End("").Store)
		require.Equal(t, []string{"user: silence at first", "user: pause successor", "assistant: one two", "user: once more"},
			e.prompt(t, "once more"))
	})

	for _, when := range []string{"after", "before"} {
		run("a steer waits for tool results, which come "+when+" the end", func(t *testing.T, c *rig.Client) {
			s := c.Dial()
			question, more := "call "+when, "and Wick "+when
			id := begin(s, "lane", rig.Ask(question, tide, unstored), events.ArgumentsDelta)
			added, err := s.Stream("lane").Seen[2].Payload()
			require.NoError(t, err)
			result := fmt.Sprintf(`"input":[{"type":"function_call_output","call_id":%q,"output":"noon"}]`, added.Item.CallID)
			next := rig.Ask("", result, tide, unstored, after(id), `"instructions":"Own settings."`)
			if when == "before" {
				s.Create("lane", next)
			}
			ids := []string{steer(t, s, "lane", id, "in metres"), steer(t, s, "lane", id, more)}
			e.open(question)
			require.Equal(t, events.Completed, s.End("lane").Status)
			for _, steerID := range ids {
				pending := s.Until("lane", steerPending)
				require.Equal(t, steerID, pending.Steer.ID)
				require.Equal(t, "waiting_for_required_input", pending.Reason)
				stub := fmt.Sprintf(`[{"type":"function_call_output","call_id":%q,"name":"tide"}]`, added.Item.CallID)
				require.JSONEq(t, stub, string(pending.RequiredInput))
			}
			if when == "after" {
				s.Create("lane", next)
			}
			require.Equal(t, events.Completed, s.End("lane").Status)
			require.Equal(t, []string{"system: Own settings.", "user: " + question, "assistant:", "tool: noon", "user: in metres", "user: " + more},
				e.prompt(t, more))
		})
	}

	run("a pending steer comes back if the next create cannot take it", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		leavePending := func(question string) (id, steerID string) {
			id = begin(s, "", rig.Ask(question, tide), events.ArgumentsDelta)
			steerID = steer(t, s, "", id, "keep me")
			e.open(question)
			s.End("")
			s.Until("", steerPending)
			return id, steerID
		}
		id, steerID := leavePending("call unanswered")
		s.Create("", rig.Ask("no result", after(id)))
		require.Equal(t, steerID, requireReturned(t, s, "", "successor_creation_failed", `"keep me"`).Steer.ID)
		require.Contains(t, requireError(t, s, "", 400, "invalid_value").Message, "No output")

		leavePending("call abandoned")
		s.Create("", rig.Ask("a new topic"))
		requireReturned(t, s, "", "successor_creation_failed", `"keep me"`)
		s.End("")
		require.Equal(t, []string{"user: a new topic"}, e.prompt(t, "a new topic"))
	})

	run("a steer comes back if its response is cancelled", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		id := begin(s, "", rig.Ask("pause cancelled"), events.TextDelta)
		steer(t, s, "", id, "keep me")
		require.Equal(t, http.StatusOK, c.Do("POST", "/v1/responses/"+id+"/cancel", "").Status)
		require.Equal(t, events.Cancelled, s.End("").Status)
		requireReturned(t, s, "", "response_not_active", `"keep me"`)
	})

	run("a steer comes back if the successor is refused", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		root := c.Create(rig.Ask("hi"))
		id := begin(s, "", rig.Ask("pause orphan", after(root.ID)), events.TextDelta)
		steer(t, s, "", id, "keep me")
		require.Equal(t, http.StatusOK, c.Do("DELETE", "/v1/responses/"+root.ID, "").Status)
		e.open("pause orphan")
		s.End("")
		require.Contains(t, requireReturned(t, s, "", "successor_creation_failed", `"keep me"`).Error.Message, root.ID)
		s.Run("", rig.Ask("hi"))
	})

	run("what cannot be accepted", func(t *testing.T, c *rig.Client) {
		s := c.Dial()
		id := begin(s, "lane", rig.Ask("pause refusals", unstored), events.TextDelta)
		for _, input := range []string{
			`""`, `[]`, `7`, `[{"role":"system","content":"x"}]`, `[{"role":"user"}]`, `[{"role":"user","content":"x","id":"mine"}]`,
			`[{"type":"function_call_output","call_id":"c","output":"x"}]`,
		} {
			sendSteer(s, id, input)
			requireReturned(t, s, "lane", "invalid_input", input)
		}
		sendSteer(s, id, `"x","stream_id":"lane"`)
		require.Contains(t, requireReturned(t, s, "lane", "invalid_input", `"x"`).Error.Message, "stream_id")

		stranger := c.Dial()
		sendSteer(stranger, id, `"x"`)
		requireReturned(t, stranger, "", "response_not_found", `"x"`)

		conversation := rig.OK[events.Reference](c, "POST", "/v1/conversations", `{}`)
		inside := begin(s, "other", rig.Ask("pause refusals", fmt.Sprintf(`"conversation":%q`, conversation.ID)), events.TextDelta)
		sendSteer(s, inside, `"x"`)
		requireReturned(t, s, "other", "steering_not_supported", `"x"`)

		for range 64 {
			steer(t, s, "lane", id, "x")
		}
		sendSteer(s, id, `"one too many"`)
		requireReturned(t, s, "lane", "too_many_pending_steers", `"one too many"`)
	})
}

func TestInterrupt(t *testing.T) {
	t.Parallel()
	server, e, fleet := serve(t)
	s := server.Dial()
	interrupt := func(id string) {
		s.Send(fmt.Sprintf(`{"type":"response.interrupt","response_id":%q,"mode":"discard_partial_items"}`, id))
	}
	id := begin(s, "lane", rig.Ask("pause interrupted"), events.TextDelta)
	steer(t, s, "lane", id, "keep me")
	interrupt(id)
	require.Equal(t, id, s.Until("lane", "response.interrupt.accepted").ResponseID)
	interrupted := s.End("lane")
	require.Equal(t, events.ReasonInterrupted, interrupted.IncompleteDetails.Reason)
	require.Equal(t, events.Incomplete, interrupted.Output[0].Status)
	requireReturned(t, s, "lane", "response_not_active", `"keep me"`)
	testkit.Receive(t, "the engine to be hung up on", e.asked(t, "pause interrupted").Gone)

	cut := begin(s, "lane", rig.Ask("call interrupted", tide, unstored, after(id)), events.ArgumentsDelta)
	interrupt(cut)
	s.Until("lane", "response.interrupt.accepted")
	s.End("lane")
	done := s.Run("lane", rig.Ask("instead", unstored, after(cut)))
	require.Equal(t, []string{"user: pause interrupted", "assistant: one", "user: call interrupted", "user: instead"}, e.prompt(t, "instead"))

	interrupt(done.ID)
	require.Equal(t, done.ID, s.Until("lane", "response.interrupt.accepted").ResponseID, "the client may not have seen the end yet")
	foreign := begin(server.Dial(), "", rig.Ask("pause foreign"), events.TextDelta)
	interrupt(foreign)
	require.Equal(t, "response_not_found", s.Until("", "response.interrupt.failed").Error.Code)
	e.open("pause foreign")
	require.Equal(t, events.Completed, server.Settled(foreign).Status)

	audit := fleet.Run("audit", id)
	require.Zero(t, audit.Code, "%s%s", audit.Stdout, audit.Stderr)
}
