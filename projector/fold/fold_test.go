package fold

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"respool/events"
	"respool/internal/testkit"
)

func anyDelta(t *rapid.T, state State) *events.Delta {
	text := rapid.SampledFrom([]string{
		"", " ", "a", "\x00", "{", "}", `{"a":`, `{"input":"`, `"}`, `\`, "{}",
		"<think>", "</think>", `<tool_call>{"name":"f","arguments":`, "</tool_call>",
	})
	kind := rapid.SampledFrom([]events.DeltaKind{
		events.KindStart, events.KindText, events.KindText, events.KindCall, events.KindCall, events.KindReasoning,
		events.KindRefusal, events.KindRaw, events.KindFinish, events.KindLost, events.KindClose,
		events.KindUsage, events.KindError, events.KindRefused,
	})
	d := &events.Delta{Text: text.Draw(t, "text"), Kind: kind.Draw(t, "kind")}
	switch d.Kind {
	case events.KindStart:
		d.Start = &events.Start{Attempt: state.Attempt}
	case events.KindText, events.KindReasoning:
		d.RunsOn = rapid.Bool().Draw(t, "runs on")
	case events.KindCall:
		name := rapid.SampledFrom([]string{"", "f", "g"})
		index := rapid.Ptr(rapid.IntRange(0, 2), true)
		d.Call = &events.CallHead{Index: index.Draw(t, "index"), ID: name.Draw(t, "id"), Name: name.Draw(t, "name")}
	case events.KindRaw:
		d.Raw = &events.Raw{Format: "qwen3"}
	case events.KindFinish:
		d.Text = rapid.SampledFrom([]string{"stop", "length", "abort"}).Draw(t, "finish")
	case events.KindClose:
		d.Text = rapid.SampledFrom([]string{events.CloseDone, events.CloseDone, events.CloseReleased, events.CloseBroken}).Draw(t, "close")
	case events.KindUsage:
		d.Usage = &events.Usage{InputTokens: 3, OutputTokens: rapid.IntRange(0, 10).Draw(t, "tokens")}
	case events.KindError, events.KindRefused:
		d.Problem = &events.Problem{Message: "The engine has a problem."}
	}
	return d
}

func TestAnyDeltasGiveAValidLogThatRepeatsAndCanBeSalvaged(t *testing.T) {
	testkit.Check(t, 1000, func(t *rapid.T) {
		request := &events.Request{SingleCall: rapid.Bool().Draw(t, "single"), Tools: []events.Tool{{Name: "f"}, {Name: "n__g"}}}
		isSearch := rapid.Bool().Draw(t, "search")
		request.Routes = map[string]events.Route{"n__g": {Namespace: "n", Name: "g", Custom: !isSearch, Search: isSearch}}
		request.WholeCalls = rapid.Bool().Draw(t, "whole")
		request.Stop = rapid.SampledFrom([][]string{nil, {"a{", " }"}}).Draw(t, "stop")
		request.ToolChoice.Name = rapid.SampledFrom([]string{"", "", "f"}).Draw(t, "choice")
		request.Seal = events.NewReasoningCipher(nil, "", [16]byte{})
		request.MaxOutputTokens = rapid.Ptr(rapid.IntRange(1, 10), true).Draw(t, "budget")
		version := rapid.IntRange(1, Newest).Draw(t, "version")
		f, err := NewVersion(version, testID, 100, request)
		require.NoError(t, err)
		log := f.Take().Events
		deltas := []events.Delta{{Kind: events.KindStart, Start: &events.Start{Attempt: 1}}}
		for range rapid.IntRange(0, 30).Draw(t, "count") {
			f.Apply(&deltas[len(deltas)-1])
			log = append(log, f.Take().Events...)
			deltas = append(deltas, *anyDelta(t, f.State()))
		}
		deltas[len(deltas)-1] = events.Delta{Kind: events.KindCancel}

		if !f.State().Status.Ended() {
			salvaged, err := SalvageVersion(version, testID, 100, request, log, len(log))
			require.NoError(t, err)
			salvaged.Apply(&events.Delta{Kind: events.KindAbandon, Text: "why"})
			response, err := testkit.CheckLog(append(log[:len(log):len(log)], salvaged.Take().Events...))
			require.NoError(t, err)
			require.Equal(t, events.Failed, response.Status)
		}

		f.Apply(&deltas[len(deltas)-1])
		log = append(log, f.Take().Events...)
		response, err := testkit.CheckLog(log)
		require.NoError(t, err)
		for _, item := range response.Output {
			if item.Type == events.FunctionCall && item.Status == events.Completed {
				require.False(t, item.Name == "" || item.Arguments == "" || IsTruncatedJSON(item.Arguments), "%+v", item)
			}
			if item.Type.IsCall() && f.rules.WithholdsCalls && request.WholeCalls {
				require.Equal(t, events.Completed, item.Status)
			}
			if item.Type.IsCall() && f.rules.EnforcesToolChoice && request.ToolChoice.Name != "" {
				require.Equal(t, request.ToolChoice.Name, item.Name)
			}
		}

		stored, err := events.DecodeDeltas(events.EncodeDeltas(deltas))
		require.NoError(t, err)
		again, err := NewVersion(version, testID, 100, request)
		require.NoError(t, err)
		for i := range stored {
			again.Apply(&stored[i])
		}
		require.Equal(t, log, again.Take().Events)
	})
}

func TestRunawayOutputFails(t *testing.T) {
	for limit, delta := range map[string]func(i int) events.Delta{
		"32 MiB":         func(int) events.Delta { return events.Delta{Kind: events.KindText, Text: strings.Repeat(" ", 1<<20)} },
		"1000000 deltas": func(int) events.Delta { return events.Delta{Kind: events.KindText} },
		"4096 items": func(i int) events.Delta {
			kinds := []events.DeltaKind{events.KindText, events.KindReasoning}
			return events.Delta{Kind: kinds[i%2], Text: "a"}
		},
		"1024 tool calls": func(i int) events.Delta {
			return events.Delta{Kind: events.KindCall, Call: &events.CallHead{Index: &i}}
		},
	} {
		f := New(testID, 100, &events.Request{})
		f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: 1}})
		for i := 0; i <= f.rules.MaxDeltas && !f.State().Status.Ended(); i++ {
			f.Apply(new(delta(i)))
		}
		require.Equal(t, events.Failed, f.State().Status, limit)
		require.Contains(t, f.Response().Error.Message, limit)
	}
}
