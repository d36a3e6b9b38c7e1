package chaos

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
	"respool/projector/fold"
)

// observe runs one stream through a real serve, whose engine follows the script.
func observe(t *testing.T, script func(*testkit.Call), p prompt) (url string, seen sighting) {
	return observeWith(t, script, p, startToolServer(t))
}

func observeWith(t *testing.T, script func(*testkit.Call), p prompt, tools *toolServer) (url string, seen sighting) {
	fleet := rig.NewFleet(t)
	server := fleet.Start("serve", "--engine", testkit.NewEngine(t, "llamacpp", script).URL, "--mcp-allow", tools.URL)
	c := newClient([]string{strings.TrimPrefix(server.URL, "http://")}, tools, 0)
	c.request = request{Model: testkit.Model, Input: p.String(), Background: true, Stream: true}
	switch p.task {
	case callTool:
		c.request.Tools = []tool{{Type: "function", Name: toolName}}
	case loop:
		c.request.Tools = []tool{tools.tool()}
	}
	require.NoError(t, c.run(t.Context()))
	server.Stop() // so that nothing is sealed under a planted row
	return fleet.DatabaseURL, c.sighting
}

// rewrite edits a log, and the response that goes with it, so that they still agree.
func rewrite(r *record, s *sighting, from, to string) {
	for i, event := range r.events {
		r.events[i].Data = bytes.ReplaceAll(event.Data, []byte(from), []byte(to))
		r.events[i].Type = events.EventType(strings.ReplaceAll(string(event.Type), from, to))
	}
	end, _ := r.events[len(r.events)-1].Payload() // the checker reports an event that does not decode
	r.resource, s.events = end.Response, r.events
}

func TestCheckerCatchesPlantedFaults(t *testing.T) {
	t.Parallel()
	p := prompt{task: recite, key: 7, length: 6}
	url, seen := observe(t, (&engine{asked: new(sync.Map)}).serve, p)
	sum, err := check(readRecords(t, url), []sighting{seen})
	require.NoError(t, err)
	require.Equal(t, tally{Whole: 1, Events: len(seen.events)}, sum)

	const delta = 5
	last := len(seen.events) - 1
	require.Equal(t, events.TextDelta, seen.events[delta].Type)
	for _, plant := range []struct {
		name string
		want error
		harm func(*record, *sighting)
	}{
		{"a gap", errLog, func(r *record, _ *sighting) { r.events, r.Rows = slices.Delete(r.events, delta, delta+1), r.Rows-1 }},
		{"no terminal event", errLog, func(r *record, _ *sighting) { r.events, r.Rows = r.events[:last], r.Rows-1 }},
		{"two terminal events", errLog, func(r *record, _ *sighting) {
			again := events.Payload{Type: events.ResponseCompleted, Sequence: last + 1, Response: r.resource}
			r.events, r.Rows = append(r.events, again.Event()), r.Rows+1
		}},
		{"a client missed an event", errSighting, func(_ *record, s *sighting) { s.events = slices.Delete(s.events, delta, delta+1) }},
		{"a client saw the end twice", errSighting, func(_ *record, s *sighting) { s.events = append(s.events, s.events[last]) }},
		{"a client saw other bytes", errSighting, func(_ *record, s *sighting) {
			s.events[delta].Data = bytes.Replace(s.events[delta].Data, []byte(`"delta":"`), []byte(`"delta":"x`), 1)
		}},
		{"a poll gave another ending", errSighting, func(r *record, s *sighting) {
			s.polled = new(*r.resource)
			s.polled.Status = events.Failed
		}},
		{"a response is not stored", errLost, func(r *record, s *sighting) { s.id = r.ID + "0" }},
		{"the text is another prompt's", errText, func(r *record, _ *sighting) { r.prompt.key++ }},
		{"a prefix passes for the whole", errText, func(r *record, _ *sighting) { r.prompt.length++ }},
		{"a tool call is missing", errText, func(r *record, _ *sighting) { r.prompt.task = callTool }},
		{"a request that crashes engines has completed", errEnding, func(r *record, _ *sighting) { r.prompt.task = crash }},
		{"a token is counted twice", errText, func(r *record, s *sighting) {
			rewrite(r, s, fmt.Sprint(`"output_tokens":`, p.length), fmt.Sprint(`"output_tokens":`, p.length+1))
		}},
		{"the stored response differs from its log", errEnding, func(r *record, _ *sighting) { r.resource.Status = events.Failed }},
	} {
		t.Run(plant.name, func(t *testing.T) {
			records, s := readRecords(t, url), sighting{id: seen.id, events: slices.Clone(seen.events)}
			plant.harm(&records[0], &s)
			_, err := check(records, []sighting{s})
			require.ErrorIs(t, err, plant.want)
		})
	}

	t.Run("a second writer's row", func(t *testing.T) {
		testkit.Exec(t, url, `INSERT INTO log_hot SELECT response_id, 0, 1000, event_count, deltas, events FROM log WHERE first_delta = 0`)
		_, err := check(readRecords(t, url), nil)
		require.ErrorIs(t, err, errLog)
	})
}

// These faults are planted in the engine, so respool stores them in logs that are whole.
func TestCheckerJudgesFailovers(t *testing.T) {
	t.Parallel()
	p := prompt{task: recite, key: 7, length: 6}
	tokens := p.tokens()
	from := func(at int) func(*testkit.Call) {
		return func(call *testkit.Call) {
			call.Say(tokens[at:]...)
			call.Finish("stop", len(tokens)-3)
		}
	}
	for name, c := range map[string]struct {
		second func(*testkit.Call)
		want   error
		rule   fold.Rule
	}{
		"a repeated token":          {from(2), errText, fold.RuleFinished},
		"a missing token":           {from(4), errText, fold.RuleFinished},
		"a refusal":                 {func(call *testkit.Call) { call.Refuse(400, "no") }, errEnding, fold.RuleEngineError},
		"a failure with the prefix": {(*testkit.Call).Drop, errEnding, fold.RuleLost},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, seen := observe(t, func(call *testkit.Call) {
				if call.Number == 0 {
					call.Say(tokens[:3]...)
					call.Drop()
				}
				c.second(call)
			}, p)
			records := readRecords(t, url)
			require.Equal(t, c.rule, records[0].Rule)
			sum, err := check(records, []sighting{seen})
			require.ErrorIs(t, err, c.want)
			require.Zero(t, sum.Whole)
		})
	}
}

func TestCheckerJudgesArguments(t *testing.T) {
	t.Parallel()
	p := prompt{task: callTool, key: 7, length: 6}
	text, arguments := p.answer()
	url, seen := observe(t, func(call *testkit.Call) {
		call.Say(text...)
		call.ToolCall(0, toolName, arguments[0]+arguments[2]) // whole JSON, without its second token
		call.Finish("tool_calls", p.length)
	}, p)
	_, err := check(readRecords(t, url), []sighting{seen})
	require.ErrorIs(t, err, errText)
}

// The loop's call with effects loses its connection, so the response fails. Each fault is planted in what the checker is told of that.
func TestCheckerJudgesMCPCalls(t *testing.T) {
	t.Parallel()
	tools := startToolServer(t)
	tools.MCP.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, request)
			if call, isCall := request.(*mcp.CallToolRequest); isCall && call.Params.Name == mcpserver.Send {
				tools.Host.DropAll()
			}
			return result, err
		}
	})
	// With an even key, the round that is safe to repeat comes first.
	url, seen := observeWith(t, (&engine{asked: new(sync.Map)}).serve, prompt{task: loop, key: 8, length: 6}, tools)
	read := func() *record { return &withRuns(readRecords(t, url), tools)[0] }
	sum, err := check([]record{*read()}, []sighting{seen})
	require.NoError(t, err)
	require.Equal(t, 1, sum.Interrupted)

	calls := read().prompt.calls()
	put, send := calls[0].arguments, calls[2].arguments
	for name, plant := range map[string]struct {
		want error
		harm func(*record)
	}{
		"a call with effects ran twice": {errCalledTwice, func(r *record) { r.runs[send]++ }},
		"a completed call never ran":    {errSaysTooMuch, func(r *record) { r.runs[put] = 0 }},
		"a result is no run's":          {errSaysTooMuch, func(r *record) { rewrite(r, &sighting{}, ", run 1", ", run 9") }},
		"a call that ran was not made": {errSaysTooMuch, func(r *record) {
			rewrite(r, &sighting{}, r.itemOf(calls[2]).MCP.Error.Message, events.MessageNotMade)
		}},
		"nothing interrupted the call": {errEnding, func(r *record) { r.deltas = nil }},
	} {
		t.Run(name, func(t *testing.T) {
			r := read()
			plant.harm(r)
			_, err := check([]record{*r}, nil)
			require.ErrorIs(t, err, plant.want)
		})
	}
}

func TestCheckerExcusesOnlyACancelThatNoClientKnewOf(t *testing.T) {
	t.Parallel()
	p, fleet := prompt{task: recite, key: 7, length: 6}, rig.NewFleet(t)
	engine := testkit.NewEngine(t, "llamacpp", func(call *testkit.Call) {
		call.Say(p.tokens()[0])
		<-call.Gone
	})
	server := fleet.Start("serve", "--engine", engine.URL, "--resume-grace", "1s")
	stream := server.Stream(rig.Ask(p.String(), `"stream":true`)).Until(events.TextDelta)
	stream.Close()
	server.Settled(stream.ID())
	records := readRecords(t, fleet.DatabaseURL)

	sum, err := check(records, nil)
	require.NoError(t, err)
	require.Equal(t, 1, sum.Abandoned)
	_, err = check(records, []sighting{{id: stream.ID(), events: records[0].events}})
	require.ErrorIs(t, err, errEnding)
	records[0].prompt.key++
	_, err = check(records, nil)
	require.ErrorIs(t, err, errText)
}
