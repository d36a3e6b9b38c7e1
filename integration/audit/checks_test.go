package audit

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"respool/events"
	"respool/projector/fold"
)

func TestOutputIsComparedWithTheRequest(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	strict := func(schema string) events.Request {
		return events.Request{Format: events.Format{Type: events.FormatJSONSchema, Strict: new(true), Schema: []byte(schema)}}
	}
	var (
		named = events.Request{ToolChoice: events.ToolChoice{Mode: events.ChooseRequired, Name: "another"}}
		stop  = events.Request{Stop: []string{"END"}}
	)
	type deltas = []events.Delta
	for _, c := range []struct {
		version int
		request events.Request
		deltas  deltas
		// verdict is "status rule @index of the deciding delta", counted from the start delta.
		verdict  string
		warnings []string
	}{
		{fold.Newest, named, deltas{call("{}"), finish("stop"), done}, "failed forbidden_call @1", nil},
		{fold.Newest, events.Request{}, deltas{call("[]"), finish("tool_calls"), done}, "failed invalid_call @1", nil},
		{fold.Newest, strict(`{"type":"object"}`), deltas{say("1"), finish("stop"), done}, "failed invalid_answer @1", nil},
		{fold.Newest, stop, deltas{say("a"), say("END"), say("b"), finish("length"), done}, "completed stop_sequence @2", nil},
		{
			fold.Newest, strict(`{"$ref":"other.json"}`), deltas{say("1"), finish("stop"), done},
			"completed finished @2", []string{"warning schema_unchecked @finish"},
		},
		{
			1, named, deltas{call("{}"), finish("stop"), done},
			"completed finished @2", []string{"warning forbidden_call @finish", "warning forced_call_missing @finish"},
		},
	} {
		s.foldVersion = c.version
		report := s.explain(t, s.put(t, c.request, append(deltas{start(1)}, c.deltas...)...))
		v := report.Verdict
		assert.Equal(t, c.verdict, fmt.Sprintf("%s %s @%d", v.Status, v.Rule, *v.Delta-report.Attempts[0].FirstDelta))
		assert.ElementsMatch(t, c.warnings, outline(report.Findings), c.verdict)
	}
}
