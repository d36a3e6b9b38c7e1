package enginecheck

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
)

func TestTextOutputKeepsTheEnginesTextFromTheTerminal(t *testing.T) {
	t.Parallel()
	const escape = "\x1b[2J"
	url := scripted(t, "odd"+escape, func(p *play) {
		if p.Format != nil {
			p.refusal = "No." + escape
		}
		if p.Tools != nil {
			p.tokens = tokens(events.KindCall, tideTool, escape)
		}
	})
	var printed bytes.Buffer
	require.NoError(t, Run(t.Context(), configFor(url, "json/schema", "calls/auto", "usage"), &Output{To: &printed}))
	require.NotContains(t, printed.String(), "\x1b")
	require.Equal(t, 3, strings.Count(printed.String(), `\x1b`), printed.String())
	require.Contains(t, printed.String(), "\n2 hold, 0 fail, 1 limited, 1 untested.\n")
}

func TestMaxCutsSamplesTheCuts(t *testing.T) {
	t.Parallel()
	config := configFor(scripted(t, "scripted", noFault), "endings/answer", "continuation/answer")
	config.MaxCuts = 2
	results := report(t, config).Results
	require.Equal(t, &Cuts{Possible: 4, Tried: 2, Right: 2}, results[0].Cuts)
	require.Equal(t, &Cuts{Possible: 7, Tried: 2, Right: 2, Ways: map[string]int{"again": 1, "finished": 1}}, results[1].Cuts)
}

func TestAnEndlessAnswerIsCutOnlyNearItsStart(t *testing.T) {
	t.Parallel()
	url := scripted(t, "scripted", func(p *play) { p.tokens, p.finish = words(slices.Repeat([]string{"la "}, p.MaxTokens)...), "length" })
	require.Equal(t, &Cuts{Possible: 47, Tried: 47, Right: 47}, report(t, configFor(url, "endings/answer")).Results[0].Cuts)
}

func TestALongThinkerIsCheckedWithThinkingOff(t *testing.T) {
	t.Parallel()
	url := scripted(t, "scripted", func(p *play) {
		if p.Effort != events.NoReasoning {
			p.tokens, p.finish = tokens(events.KindReasoning, "", "Hm", "…"), "length"
		}
	})
	require.Equal(t, Holds, report(t, configFor(url, "calls/auto")).Results[0].Outcome)
}

func TestChecksThatRunOutOfTimeAreUntested(t *testing.T) {
	t.Parallel()
	ctx, runOut := context.WithCancel(t.Context())
	url := scripted(t, "scripted", func(p *play) {
		if p.MaxTokens == 2 {
			runOut()
		}
	})
	b, _, err := connect(ctx, configFor(url))
	require.NoError(t, err)
	defer b.relay.Close()
	for _, c := range []check{{"cut off", (*battery).checkCutAnswer}, {"not begun", (*battery).checkSchema}} {
		require.Equal(t, Result{Check: c.name, Outcome: Untested, Detail: "--time-limit 1m0s ran out"}, b.runCheck(ctx, c))
	}
}

func TestCredentialsReachTheEngineAndNotTheOutput(t *testing.T) {
	t.Parallel()
	engine := testkit.NewEngine(t, "scripted", func(call *testkit.Call) { call.Finish("stop", 1) })
	withKey := configFor(engine.URL+"/v1", "calls/auto")
	withKey.Key = "secret"
	withPassword := configFor("ada:secret@"+strings.TrimPrefix(engine.URL, "http://"), "calls/auto")
	for want, config := range map[string]Config{"Bearer secret": withKey, "Basic YWRhOnNlY3JldA==": withPassword} {
		require.Equal(t, engine.URL, report(t, config).URL)
		calls := engine.Calls()
		require.Equal(t, want, calls[len(calls)-1].Header.Get("Authorization"))
	}
}

func TestWhatKeepsTheBatteryFromRunning(t *testing.T) {
	t.Parallel()
	twoModels := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"data":[{"id":"a"},{"id":"b"}]}`)
	}))
	defer twoModels.Close()
	unknownModel := configFor(twoModels.URL)
	unknownModel.Model = "c"
	loading := testkit.NewEngine(t, "scripted", nil)
	loading.Loading.Store(true)

	for want, config := range map[string]Config{
		"choose one with --model: a, b":        configFor(twoModels.URL),
		`has no model "c"; it has a, b`:        unknownModel,
		`--only "call": name a group (flags, `: configFor(twoModels.URL, "calls", "call"),
		"is not ready":                         configFor(loading.URL),
		"should look like":                     configFor("ftp://127.0.0.1"),
		"cannot answer a plain question":       configFor(scripted(t, "scripted", func(p *play) { p.refusal = "Never." })),
	} {
		require.ErrorContains(t, Run(t.Context(), config, &Output{To: io.Discard}), want)
	}
}
