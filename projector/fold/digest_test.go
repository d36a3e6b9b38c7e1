package fold

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"respool/events"
)

// TestGoldenDigests pins what each version makes of random deltas, which reach
// cases that no written script does. The recorded digests depend on the
// generator below, so add to it only with a further row of digestInputs.
func TestGoldenDigests(t *testing.T) {
	for version := 1; version <= Newest; version++ {
		var got strings.Builder
		for _, input := range digestInputs {
			if input.since <= version {
				fmt.Fprintf(&got, "%x  %s\n", digestOfRandomResponses(t, version, input.format, input.markers), input.format)
			}
		}
		checkGolden(t, version, filepath.Join(goldenDir(version), "random.sha256"), got.String(), *update)
	}
}

// parsedByEngine stands for no raw format.
const parsedByEngine = "parsed"

var digestInputs = []struct {
	// since is the first version that has the format.
	since   int
	format  string
	markers []string
}{
	{1, parsedByEngine, nil},
	{1, "deepseek-r1", []string{"<think>", "</think>", "</th"}},
	{1, "hermes", []string{"<think>", "</think>", "<tool_call>", `<tool_call>{"name":"f","arguments":`, "</tool_call>", `"name":"f"`}},
	{1, "qwen3", []string{"<think>", "</think>", "<tool_call>", `<tool_call>{"name":"f","arguments":`, "</tool_call>", "</tool"}},
	{1, "qwen3-coder", []string{
		"<think>", "</think>", "<tool_call>\n<function=f>", "<parameter=a>", "</parameter>", "</function>", "</tool_call>",
	}},
	{1, "llama3", []string{"<|python_tag|>", `{"name":"f","parameters":`, ";", "<|eom_id|>"}},
	{1, "mistral", []string{"[THINK]", "[/THINK]", "[TOOL_CALLS]", "[TOOL_CALLS]f[ARGS]", `[{"name":"f","arguments":`, "]"}},
	{1, "gemma4", []string{"<|channel>thought\n", "<channel|>", "<|tool_call>call:f{", "a:", `<|"|>`, "<tool_call|>"}},
	{1, "harmony", []string{
		"<|channel|>analysis<|message|>", "<|channel|>final<|message|>", "<|channel|>commentary<|message|>",
		"<|channel|>commentary to=functions.f<|message|>", "<|end|><|start|>assistant", "<|call|>", "<|return|>",
	}},
	{2, "deepseek-r1", []string{
		"</think>", "<｜tool▁calls▁begin｜>", "<｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n", "\n```<｜tool▁call▁end｜>",
	}},
	{2, "gemma4", []string{"<|tool_call>call:f(", "<|tool_call>call:f{", "a=", "a:", "'", "True", ")", "<tool_call|>"}},
	{2, "hermes", []string{"<tool_call>{'name':'f','arguments':", "<tool_call>f(", "{'a':", "'", "None", ")", "</tool_call>"}},
	{2, "glm", []string{"<think>", "</think>", "<tool_call>f", "<arg_key>a</arg_key><arg_value>", "</arg_value>", "</tool_call>"}},
	{2, "kimi-k2", []string{
		"<think>", "</think>", "<|tool_calls_section_begin|>", "<|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>",
		"<|tool_call_end|>", "<|tool_calls_section_end|>",
	}},
	{2, "deepseek-v3", []string{
		"</think>", "<｜tool▁call▁begin｜>f<｜tool▁sep｜>", "<｜tool▁call▁end｜>", `<｜DSML｜tool_calls><｜DSML｜invoke name="f">`,
		`<｜DSML｜parameter name="a" string="false">`, "</｜DSML｜parameter>", "</｜DSML｜invoke>", "</｜DSML｜tool_calls>",
	}},
	{2, "minimax", []string{
		"</think>", `<minimax:tool_call><invoke name="f">`, `<parameter name="a">`, "</parameter>", "</invoke>", "</minimax:tool_call>",
		`<tool_calls>{"name":"f","arguments":`, "</tool_calls>",
	}},
	{2, "minimax-m3", []string{
		"<mm:think>", "</mm:think>", `]<]minimax[>[<invoke name="f">`, "]<]minimax[>[<a>", "]<]minimax[>[</a>", "]<]minimax[>[<item>",
		"]<]minimax[>[</invoke>",
	}},
}

// dice takes numbers straight from PCG, whose output is specified, so that no Go release changes the digests.
type dice struct{ source *rand.PCG }

func (d dice) below(n int) int { return int(d.source.Uint64() % uint64(n)) }

func pick[T any](d dice, choices ...T) T { return choices[d.below(len(choices))] }

func digestOfRandomResponses(t *testing.T, version int, format string, markers []string) []byte {
	texts := append([]string{"", " ", "\n", "a", "é", "12", "{", "}", `{"a":`, `{"input":"`, `"}`, `"`, `\`, `\ud83c`, "{}"}, markers...)
	texts = append(texts, markers...)
	d := dice{rand.NewPCG(1, 1)}
	digest := sha256.New()
	for range 300 {
		f := begin(t, version, randomRequest(d))
		for !f.State().Status.Ended() {
			for _, delta := range randomDeltas(d, f.State(), format, texts) {
				f.Apply(&delta)
			}
			fmt.Fprintf(digest, "%d %s %s\n", f.State().Attempt, f.Verdict().Rule, describeResume(f.Resume()))
		}
		digest.Write(events.EncodeEvents(0, f.Take().Events))
	}
	return digest.Sum(nil)
}

func randomRequest(d dice) *events.Request {
	return &events.Request{
		Tools:            []events.Tool{{Name: "f", Parameters: []byte(`{"properties":{"a":{"type":"integer"}}}`)}, {Name: "n__g"}},
		Routes:           map[string]events.Route{"n__g": {Namespace: "n", Name: "g", Custom: true}},
		SingleCall:       d.below(4) == 0,
		ReasoningSummary: pick(d, "", "", "auto"),
		MaxOutputTokens:  pick(d, nil, nil, new(12)),
	}
}

func randomDeltas(d dice, state State, format string, texts []string) []events.Delta {
	if !state.Running {
		start := &events.Start{Attempt: state.Attempt, StrictFinish: d.below(4) == 0, Model: events.Model{Name: "m", Engine: "llamacpp"}}
		deltas := []events.Delta{{Kind: events.KindStart, Start: start}}
		if format != parsedByEngine {
			deltas = append(deltas, events.Delta{Kind: events.KindRaw, Raw: &events.Raw{Format: format, InThought: d.below(5) == 0}})
		}
		return deltas
	}
	text := pick(d, texts...)
	switch roll := d.below(100); {
	case roll < 5:
		return []events.Delta{
			{Kind: events.KindFinish, Text: pick(d, "stop", "stop", "tool_calls", "length", "content_filter", "abort", "")},
			{Kind: events.KindClose, Text: events.CloseDone},
		}
	case roll < 8:
		how := pick(d, events.CloseEOF, events.CloseBroken, events.CloseStalled, events.CloseReleased)
		return []events.Delta{{Kind: events.KindClose, Text: how}}
	case roll < 10:
		return []events.Delta{pick(d,
			events.Delta{Kind: events.KindLost},
			events.Delta{Kind: events.KindCancel},
			events.Delta{Kind: events.KindUsage, Usage: &events.Usage{InputTokens: 3, OutputTokens: 12}},
			events.Delta{Kind: events.KindError, Problem: &events.Problem{Message: "broken"}},
			events.Delta{Kind: events.KindRefused, Problem: &events.Problem{Code: events.CodeInvalidPrompt, Message: "no"}},
		)}
	case roll < 12 || format == parsedByEngine && roll < 50:
		head := &events.CallHead{Index: pick(d, nil, new(0), new(0), new(1)), ID: pick(d, "", "", "id"), Name: pick(d, "", "", "f", "g")}
		return []events.Delta{{Kind: events.KindCall, Text: text, Call: head}}
	case roll < 14 || format == parsedByEngine && roll < 70:
		return []events.Delta{{Kind: pick(d, events.KindReasoning, events.KindReasoning, events.KindRefusal), Text: text}}
	case roll < 90:
		return []events.Delta{{Kind: events.KindText, Text: text}}
	}
	return []events.Delta{{Kind: events.KindText, Text: text, RunsOn: true}, {Kind: events.KindText, Text: pick(d, texts...)}}
}
