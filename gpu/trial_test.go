package gpu

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/foldversion"
)

func TestToolsBesideAJSONFormat(t *testing.T) {
	inFormat := []string{"reasoning:again", `text:{"port":"Oban"}`, "finish:stop"}
	for name, c := range map[string]struct {
		// free is what the engine says without the format.
		free, want []string
	}{
		"a call, without the text around it": {
			[]string{"reasoning:hm", "text:Checking.", "call:{}", "text:Done.", "finish:tool_calls"},
			[]string{"reasoning:hm", "call:{}", "finish:tool_calls"},
		},
		"prose":                  {[]string{"reasoning:hm", "text:Oban.", "finish:stop"}, inFormat},
		"prose with no finish":   {[]string{"text:Oban."}, inFormat},
		"prose that is cut":      {[]string{"text:Oban", "finish:length"}, inFormat},
		"JSON of its own":        {[]string{"text: ", `text:{"town"`, "call:{}"}, inFormat},
		"too long for preamble":  {[]string{"text:" + strings.Repeat("x", maxPreamble+1), "call:{}"}, inFormat},
		"a thought that was cut": {[]string{"reasoning:hm", "finish:length"}, []string{"reasoning:hm", "finish:length"}},
	} {
		t.Run(name, func(t *testing.T) {
			engine := newScriptedEngine(t, Config{}, routes{chatRoute: func(body string) reply {
				if strings.Contains(body, "response_format") {
					return stream(inFormat...)
				}
				return stream(c.free...)
			}})
			prompt := promptOf(t, `"tools":[{"name":"a"}],"format":{"type":"json_object"}`)
			require.Equal(t, c.want, engine.generate(events.Model{Name: "m", Engine: llamaCpp}, prompt))
		})
	}
}

func TestAnEngineAppliesStopSequencesOnlyToAnAnswer(t *testing.T) {
	unstopped := []string{"reasoning:a END b", "text:c END d", "finish:stop"}
	for name, c := range map[string]struct {
		engine, format, fields string
		foldVersion            int
		// stopped is what the engine says when it is sent the stop sequence.
		stopped []string
		// isKept says that this is what the fold gets.
		isKept bool
		tries  int
	}{
		"an answer":                {stopped: []string{"text:c", "finish:stop"}, isKept: true, tries: 1},
		"after a short thought":    {stopped: []string{"reasoning:a", "text:c", "finish:stop"}, isKept: true, tries: 1},
		"a budget that runs out":   {stopped: []string{"reasoning:a", "finish:length"}, isKept: true, tries: 1},
		"in a thought":             {stopped: []string{"reasoning:a", "finish:stop"}, tries: 2},
		"straight after a thought": {stopped: []string{"reasoning:a", "text:\n", "finish:stop"}, tries: 2},
		"a long thought":           {stopped: []string{"reasoning:" + strings.Repeat("a", maxBufferedThought+1), "text:c"}, tries: 2},
		"beside tools":             {fields: `,"tools":[{"name":"a"}]`, tries: 1},
		"raw text":                 {format: "qwen3", tries: 1},
		"where they are ignored":   {engine: mlxVLM, tries: 1},
		"a fold that applies none": {foldVersion: foldversion.First, stopped: []string{"reasoning:a", "finish:stop"}, isKept: true, tries: 1},
	} {
		t.Run(name, func(t *testing.T) {
			engine := newScriptedEngine(t, Config{Parsers: map[string]string{"": c.format}}, routes{chatRoute: func(body string) reply {
				if strings.Contains(body, `"stop":["END"]`) {
					return stream(c.stopped...)
				}
				return stream(unstopped...)
			}})
			prompt := promptOf(t, `"stop":["END"]`+c.fields)
			if c.foldVersion != 0 {
				prompt.FoldVersion = c.foldVersion
			}
			want := unstopped
			if c.isKept {
				want = c.stopped
			}
			if c.format != "" {
				want = append([]string{"raw:"}, want...)
			}
			require.Equal(t, want, engine.generate(events.Model{Name: "m", Engine: c.engine}, prompt))
			require.Len(t, engine.requests(chatRoute), c.tries)
		})
	}
}

// Only the fold can end such a request, so its output must get there.
func TestAnUndecidedRequestIsKeptOnceItOverrunsTheBudget(t *testing.T) {
	emitted := 0
	endlessThought := func(_ context.Context, _ *events.Prompt, emit func(events.Delta)) string {
		for range 100 {
			emit(events.Delta{Kind: events.KindReasoning, Text: "hmm, "})
		}
		require.Equal(t, 100, emitted)
		return events.CloseBroken
	}
	_, kept := runTrial(t.Context(), endlessThought, promptOf(t, `"max_output_tokens":10`), keepingCalls(), func(events.Delta) { emitted++ })
	require.True(t, kept)
}
