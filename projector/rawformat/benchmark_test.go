package rawformat_test

import (
	"fmt"
	"strings"
	"testing"

	"respool/projector/rawformat"
)

// BenchmarkByteAtATime feeds ordinary text, and text that makes each state buffer
// as much as it can. Parsing is linear if both sizes show the same throughput.
func BenchmarkByteAtATime(b *testing.B) {
	const (
		hermes  = `<tool_call>{"name":"tide","arguments":`
		coder   = "<tool_call><function=tide><parameter="
		gemma   = "<|tool_call>call:tide{port:"
		harmony = "<|channel|>commentary to=functions.tide<|message|>"
	)
	for _, c := range []struct{ format, name, head, repeated string }{
		{"hermes", "prose", "", "High water is at six. "},
		{"hermes", "angles", "", "<"},
		{"hermes", "padding", "a", " "},
		{"hermes", "near-markers", "", "<tool_call"},
		{"hermes", "openers", "", "<tool_call>"},
		{"hermes", "string", hermes + `{"port":"`, "}\n</tool_cal"},
		{"hermes", "encoded", hermes + `"`, `\ud83c`},
		{"hermes", "nameless", `<tool_call>{"arguments":`, "{"},
		{"qwen3", "thought-padding", "<think>a", "\n"},
		{"qwen3", "tentative-call", "<think>", hermes + "{}}</tool_call>"},
		{"qwen3", "rejected-call", "<think>", "<tool_call>x<think>"},
		{"deepseek-r1", "angles", "<think>", "<"},
		{"qwen3-coder", "string", coder + "port>", "line\n"},
		{"qwen3-coder", "false-ends", coder + "port>", "</parameter>\n"},
		{"qwen3-coder", "padding", coder + "port></parameter>", " "},
		{"qwen3-coder", "digits", coder + "days>", "1"},
		{"qwen3-coder", "padded-literal", coder + "note>nu", " "},
		{"qwen3-coder", "list", coder + "hours>", "["},
		{"gemma4", "string", gemma + `<|"|>`, `<|"`},
		{"gemma4", "word", gemma, "a "},
		{"gemma4", "nesting", gemma, "["},
		{"harmony", "prose", "<|channel|>final<|message|>", "High water is at six. "},
		{"harmony", "header", "<|start|>", "<"},
		{"harmony", "program", harmony, "print(1)\n"},
		{"harmony", "padding", harmony + "{}", " "},
		{"llama3", "key", `{"`, "a"},
		{"llama3", "calls", "", `{"name":"clock"};`},
		{"mistral", "name", "[TOOL_CALLS]", "a"},
		{"mistral", "brackets", "", "["},
		{"gemma4", "apostrophes", gemma + "'", "a' "},
		{"gemma4", "round", "<|tool_call>call:tide(port=", "("},
		{"glm", "false-ends", "<tool_call>tide<arg_key>port</arg_key><arg_value>", "</arg_value>a"},
		{"kimi-k2", "calls", "", "<|tool_call_begin|>functions.clock:0<|tool_call_argument_begin|>{}<|tool_call_end|>"},
		{"deepseek-v3", "key", `<｜DSML｜invoke name="tide"><｜DSML｜parameter name="`, "a"},
		{"minimax", "padding", `<invoke name="tide"><parameter name="port"></parameter>`, " "},
		{"minimax-m3", "nesting", `]<]minimax[>[<invoke name="tide">`, "]<]minimax[>[<item>"},
	} {
		for _, size := range []int{1 << 17, 1 << 20} {
			b.Run(fmt.Sprintf("%s/%s/%dKiB", c.format, c.name, size>>10), func(b *testing.B) {
				text := c.head + strings.Repeat(c.repeated, size/len(c.repeated))
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					p := newParser(b, c.format, rawformat.Options{Tools: offeredTools(), Repair: true})
					for i := range len(text) {
						p.Feed(text[i : i+1])
					}
					p.Flush()
				}
			})
		}
	}
}
