package audit

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/audit"
	"respool/events"
	"respool/internal/testkit"
	"respool/projector/fold"
)

func TestEachRuleNamesItsDeltaAndIsCounted(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	var (
		budget  = events.Request{MaxOutputTokens: new(5)}
		forced  = events.Request{ToolChoice: events.ToolChoice{Mode: events.ChooseRequired}}
		problem = &events.Problem{Message: "Out of memory"}
		broken  = closed(events.CloseBroken)
	)
	type deltas = []events.Delta
	for _, c := range []struct {
		request events.Request
		deltas  deltas
		// verdict is "status rule @kind of the deciding delta".
		verdict string
		warning string
	}{
		{deltas: deltas{say("a"), finish("stop"), done}, verdict: "completed finished @finish"},
		{deltas: deltas{call("{}"), finish("stop"), done}, verdict: "completed finished @finish"},
		{deltas: deltas{say("a"), finish("tool_calls"), done}, verdict: "completed finished @finish"},
		{deltas: deltas{say("a"), done}, verdict: "completed finished @close", warning: "warning no_finish_reason @close"},
		{deltas: deltas{say("a"), finish("eos"), done}, verdict: "completed finished @finish", warning: "warning unknown_finish_reason @finish"},
		{deltas: deltas{call("{]"), finish("tool_calls"), done}, verdict: "completed finished @finish", warning: "warning malformed_call 0"},
		{budget, deltas{say("a"), finish("stop"), used(5), done}, "completed finished @finish", "warning budget_spent @finish"},
		{forced, deltas{say("a"), finish("stop"), done}, "completed finished @finish", "warning forced_call_missing @finish"},
		{deltas: deltas{say("a"), finish("length"), finish("stop"), done}, verdict: "incomplete length @finish"},
		{deltas: deltas{say("a"), finish("content_filter"), done}, verdict: "incomplete content_filter @finish"},
		{deltas: deltas{call(`{"a`), finish("tool_calls"), done}, verdict: "incomplete short_call @call"},
		{request: budget, deltas: deltas{call(`{"a`), finish("tool_calls"), used(5), done}, verdict: "incomplete budget_spent @usage"},
		{deltas: deltas{call(`{"a`), done}, verdict: "failed cut_call @close"},
		{deltas: deltas{call(`{"a`), {Kind: events.KindLost}}, verdict: "failed lost @lost"},
		{deltas: deltas{call(`{}`), {Kind: events.KindError, Problem: problem}, done}, verdict: "failed engine_error @error"},
		{deltas: deltas{call(`{}`), finish("abort"), done}, verdict: "failed engine_error @finish"},
		{deltas: deltas{{Kind: events.KindRefused, Problem: problem}, done}, verdict: "failed refused @refused"},
		{deltas: deltas{{Kind: events.KindAbandon, Text: "No worker came."}}, verdict: "failed abandoned @abandon"},
		{deltas: deltas{say("a"), {Kind: events.KindCancel, Text: events.CancelRequested}}, verdict: "cancelled cancelled @cancel"},
		{
			deltas:  deltas{say("a"), broken, start(2), closed(events.CloseReleased), start(3), say("b"), finish("stop"), done},
			verdict: "completed finished @finish",
		},
	} {
		report := s.explain(t, s.put(t, c.request, append(deltas{start(1)}, c.deltas...)...))
		v := report.Verdict
		assert.Equal(t, c.verdict, fmt.Sprintf("%s %s @%s", v.Status, v.Rule, report.Deltas[*v.Delta].Kind))
		assert.NotEmpty(t, v.Reason)
		if c.warning == "" {
			assert.Empty(t, report.Findings, c.verdict)
		} else {
			assert.Equal(t, []string{c.warning}, outline(report.Findings))
		}
	}
	s.put(t, events.Request{Background: true})

	summary, err := audit.Sweep{Store: s.Store}.Audit(t.Context(), func(*audit.Report) {})
	require.NoError(t, err)
	require.Equal(t, audit.Summary{Responses: 21, Tally: audit.Tally{Warnings: 5}, Groups: []audit.Group{
		{Model: testkit.Model, Responses: 1, Running: 1, Corrections: map[fold.Correction]int{}},
		{
			Model: testkit.Model, Engine: "scripted", Responses: 20, Completed: 9, Incomplete: 4, Failed: 6, Cancelled: 1,
			CutCalls: 6, Failovers: 1, FinishMissing: 2, FinishCorrected: 4,
			Corrections: map[fold.Correction]int{fold.CallAsStop: 1, fold.NoCall: 1, fold.CutHidden: 2},
		},
	}}, summary)
}

func TestASweepVisitsEachResponseOnceAcrossBatches(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	const count = 230
	now := time.Now()
	var want []string
	for i := range count {
		d, err := s.accept(events.Request{}, now.Add(-time.Duration(i)*time.Second))
		require.NoError(t, err)
		want = append(want, d.id)
	}
	var (
		got      []string
		progress [2]int
	)
	sweep := audit.Sweep{Store: s.Store, Progress: func(done, total int) { progress = [2]int{done, total} }}
	_, err := sweep.Audit(t.Context(), func(r *audit.Report) { got = append(got, r.ID) })
	require.NoError(t, err)
	require.Equal(t, want, got)
	require.Equal(t, [2]int{count, count}, progress)
}
