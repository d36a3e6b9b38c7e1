package enginecheck

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/foldversion"
)

func TestEveryCheckHoldsOnAnHonestEngine(t *testing.T) {
	t.Parallel()
	r := report(t, configFor(scripted(t, "scripted", noFault)))
	require.Len(t, r.Results, len(checks))
	details := map[string]string{}
	for _, result := range r.Results {
		if result.Check == "cache/tenants" {
			require.Equal(t, Limited, result.Outcome, "an engine of unknown kind gets no salt")
			continue
		}
		require.Equal(t, Holds, result.Outcome, "%+v", result)
		details[result.Check] = result.Detail
	}
	require.Equal(t, "4 of 4 budgets end incomplete", details["endings/answer"])
	// Five words, the finish reason and the usage.
	require.Equal(t, "7 of 7 cuts exact (again 5, finished 2)", details["continuation/answer"])
	require.Equal(t, "6 of 6 cuts exact, of 11 possible (again 6)", details["continuation/long"])
}

func saying(texts ...string) func(*play) {
	return func(p *play) { p.tokens, p.finish = words(texts...), "stop" }
}

// hidingTheCut reports a normal end, and one token too few, so that nothing shows that the budget ran out.
func hidingTheCut(p *play) {
	if p.finish == "length" {
		p.finish, p.miscount = "stop", -1
		p.tokens = closeCall(p.tokens)
	}
}

// closeCall mends a call that was cut inside its string into whole JSON, as SGLang does.
func closeCall(list []token) []token {
	last := &list[len(list)-1]
	if last.text == `"Bre` {
		last.text += `"}`
	}
	return list
}

// afterTheUnbrokenRuns applies a fault from the first broken run on. The calls before it are the first reply and three unbroken runs.
func afterTheUnbrokenRuns(fault func(*play)) func(*play) {
	return func(p *play) {
		if p.number >= 4 {
			fault(p)
		}
	}
}

func addingAWord(p *play) { p.tokens = append(p.tokens, words(" extra")...) }

// cachingBySalt reports cached tokens only for a salt that it has seen before.
func cachingBySalt() func(*play) {
	var seen sync.Map
	return func(p *play) {
		if _, again := seen.LoadOrStore(p.Salt, true); !again {
			p.cached = 0
		}
	}
}

// A fault is an engine's habit, and what one check must say of it.
type fault struct {
	check, habit string
	kind         string
	play         func(*play)
	// believed runs the first fold version, which takes the engine's word where the newest catches the fault itself.
	believed bool
	outcome  Outcome
	says     string
}

var faults = []fault{
	{
		check: "flags/tool-parser", habit: "leaves calls as text", kind: "sglang", play: saying("<tool_call>", "{}"),
		outcome: Limited, says: "start the engine with --tool-call-parser NAME",
	},
	{
		check: "flags/tool-parser", habit: "refuses tools", kind: "vllm", outcome: Limited, says: "--enable-auto-tool-choice",
		play: func(p *play) {
			if len(p.Tools) > 0 {
				p.refusal = `"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set`
			}
		},
	},
	{
		check: "flags/reasoning-parser", habit: "leaves thoughts as text", kind: "vllm", play: saying("Hm.", "</think>", "391"),
		outcome: Limited, says: "--reasoning-parser NAME",
	},
	{check: "flags/reasoning-parser", habit: "never thinks", play: saying("391"), outcome: Untested, says: "did not think"},
	{
		check: "flags/cached-tokens", habit: "reports none", kind: "sglang", play: func(p *play) { p.cached = 0 },
		outcome: Limited, says: "--enable-cache-report",
	},
	{check: "cache/tenants", habit: "ignores the salt", kind: "vllm", play: noFault, outcome: Fails, says: "cached for another"},
	{check: "cache/tenants", habit: "honours the salt", kind: "sglang", play: cachingBySalt(), outcome: Holds, says: "none for another"},
	{check: "cache/tenants", habit: "takes no salt", kind: "llamacpp", play: noFault, outcome: Limited, says: "tenants share"},
	{check: "usage/reported", habit: "miscounts", play: func(p *play) { p.miscount = -2 }, outcome: Fails, says: "said to have 6 tokens"},
	{check: "usage/reported", habit: "caches too much", play: func(p *play) { p.cached = 10 }, outcome: Fails, says: "10 tokens are cached"},
	{check: "usage/reported", habit: "counts no input", play: func(p *play) { p.input = 0 }, outcome: Limited, says: "reports no usage"},
	{check: "usage/counted", habit: "skips the template", play: func(p *play) { p.input = 30 }, outcome: Fails, says: "counted as 9 tokens"},
	{
		check: "stop/sequence", habit: "drops the whole token", outcome: Fails, says: `the answer is "The"`,
		play: func(p *play) {
			if p.Stop != nil {
				p.tokens = words("The")
			}
		},
	},
	{check: "json/schema", habit: "answers prose", play: saying("Paris."), believed: true, outcome: Fails,
		says: "breaks the strict schema"},
	{check: "json/object", habit: "answers an array", play: saying("[]"), believed: true, outcome: Fails, says: "not a JSON object"},
	{check: "json/with-tools", habit: "answers prose", play: saying("Noon."), believed: true, outcome: Fails,
		says: "breaks the strict schema"},
	{
		check: "json/with-tools", habit: "lets the grammar forbid calls", outcome: Limited, says: "no longer calls",
		play: func(p *play) {
			if p.Format != nil {
				p.tokens = words(`{"city":"Brest"}`)
			}
		},
	},
	{check: "calls/auto", habit: "never calls", play: saying("Noon."), outcome: Untested, says: "called no tool"},
	{
		check: "calls/auto", habit: "calls what is not there", play: func(p *play) { p.tokens = callOf("rm") },
		believed: true, outcome: Limited, says: "fits no tool",
	},
	{check: "calls/forced", habit: "ignores it", play: saying("Paris."), believed: true, outcome: Fails, says: "completed with no call"},
	{
		check: "calls/forced", habit: "writes an array", play: func(p *play) { p.tokens = tokens(events.KindCall, tideTool, "[]") },
		believed: true, outcome: Fails, says: "not an object",
	},
	{check: "calls/forced", habit: "is known to ignore it", kind: "library", play: noFault, outcome: Untested, says: "respool answers 400"},
	{
		check: "calls/named", habit: "ignores the name", play: func(p *play) { p.tokens = callOf(tideTool) },
		believed: true, outcome: Fails, says: "does not allow that tool",
	},
	{check: "calls/cut", habit: "mends the call and hides the cut", play: hidingTheCut, outcome: Fails, says: "budget 2: completed"},
	{
		check: "calls/cut", habit: "mends the call and goes on", outcome: Fails, says: "the model was writing",
		play: func(p *play) {
			if p.finish == "length" {
				p.tokens, p.miscount = append(closeCall(p.tokens), words("So")...), -1
			}
		},
	},
	{check: "endings/answer", habit: "hides the cut", play: hidingTheCut, outcome: Fails, says: "0 of 4 budgets"},
	{check: "endings/answer", habit: "ignores the budget", play: saying("a", "b", "c"), outcome: Fails, says: "over the budget"},
	{check: "endings/json", habit: "hides the cut", play: hidingTheCut, believed: true, outcome: Fails, says: "0 of 3 budgets"},
	{
		check: "endings/large-budget", habit: "refuses it", outcome: Limited, says: "Too many.",
		play: func(p *play) {
			if p.MaxTokens == 0 || p.MaxTokens > 100 {
				p.refusal = "Too many."
			}
		},
	},
	{check: "endings/long-prompt", habit: "cuts it", play: func(p *play) { p.refusal = "" }, outcome: Fails, says: "cut without notice"},
	{check: "continuation/answer", habit: "says more", play: afterTheUnbrokenRuns(addingAWord), outcome: Fails, says: "Paris. extra"},
	{check: "continuation/thought", habit: "says more", play: afterTheUnbrokenRuns(addingAWord), outcome: Fails, says: "391. extra"},
	{check: "continuation/call", habit: "says more", play: afterTheUnbrokenRuns(addingAWord), outcome: Fails, says: "2 items, not 1"},
	{check: "continuation/long", habit: "says more", play: afterTheUnbrokenRuns(addingAWord), outcome: Fails, says: "0 of 6 cuts"},
	{
		check: "continuation/json", habit: "counts the prompt anew", play: afterTheUnbrokenRuns(func(p *play) { p.input = 12 }),
		outcome: Fails, says: "usage is 12 in and 4 out, not 9 and 4",
	},
	{
		check: "continuation/answer", habit: "says something else after the first break", outcome: Limited, says: "0 of 1 cuts exact",
		play: func(p *play) {
			if p.number > 4 {
				p.tokens = words("Lyon")
			}
		},
	},
	{
		check: "continuation/answer", habit: "is not repeatable", play: func(p *play) { p.tokens = words(strings.Repeat("a", p.number+1)) },
		outcome: Untested, says: "two unbroken runs differ",
	},
	{check: "continuation/long", habit: "is brief", play: saying("No."), outcome: Untested, says: "stopped after 1 tokens"},
}

func TestEachCheckNoticesItsFaults(t *testing.T) {
	t.Parallel()
	covered := map[string]bool{}
	for _, f := range faults {
		covered[f.check] = covered[f.check] || f.outcome != Untested
		t.Run(f.check+" "+f.habit, func(t *testing.T) {
			t.Parallel()
			config := configFor(scripted(t, f.kind, f.play), f.check)
			if f.believed {
				config.FoldVersion = foldversion.First
			}
			results := report(t, config).Results
			require.Len(t, results, 1)
			said := results[0].Detail + "\n" + strings.Join(results[0].Examples, "\n")
			require.Equal(t, f.outcome, results[0].Outcome, said)
			require.Contains(t, said, f.says)
		})
	}
	for _, c := range checks {
		require.True(t, covered[c.name], "no fault shows that %s can do anything but hold", c.name)
	}
}

func message(status events.Status, text string) *reply {
	item := events.Item{Type: events.Message, Role: events.Assistant, Status: status, Content: []events.Part{{Text: text}}}
	return &reply{status: status, items: []events.Item{item}, attempts: 2}
}

func TestADifferenceAtTheBreakFailsAndALaterOneIsDrift(t *testing.T) {
	whole := message(events.Completed, "x + 10 is the sum of x and ten.")
	for text, want := range map[string]Outcome{
		"x + 10 is the sum of x and ten.":  Holds,
		"x +  10 is the sum of x and ten.": Fails,
		"x + 10 is the sum of x and 10.":   Limited,
		"x + 10 is the sum of x":           Fails,
	} {
		continued := message(events.Completed, text)
		continued.beforeBreak = []events.Segment{{Kind: events.KindText, Text: "x + "}}
		require.Equal(t, want, judgeContinued(continued, whole).Outcome, text)
	}
	require.Equal(t, Fails, judgeContinued(message(events.Incomplete, whole.text()), whole).Outcome)
}

func TestAStopSequenceMustEndTheAnswer(t *testing.T) {
	whole := message(events.Completed, "one two three")
	require.Equal(t, Holds, judgeStop(message(events.Completed, "one "), whole, "two").Outcome)
	require.Equal(t, Fails, judgeStop(whole, whole, "two").Outcome)
	require.Equal(t, Fails, judgeStop(message(events.Completed, "one two"), whole, "two").Outcome)
	require.Equal(t, Fails, judgeStop(message(events.Incomplete, "one "), whole, "two").Outcome)
	require.Equal(t, Untested, judgeStop(message(events.Completed, "uno "), whole, "two").Outcome)
}
