package rawformat_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/projector/rawformat"
)

func Example() {
	p, err := rawformat.New("qwen3", rawformat.Options{Tools: []rawformat.Tool{{Name: "tide"}}})
	if err != nil {
		panic(err)
	}
	var pieces []rawformat.Piece
	for _, delta := range []string{"<think>\nLook it up.\n</th", "ink>\n\n<tool_call>\n", `{"name": "tide", "arguments": {"days": 2`} {
		pieces = append(pieces, p.Feed(delta)...)
	}
	for _, piece := range append(pieces, p.Flush()...) {
		fmt.Printf("%v %#q\n", piece.Kind, piece.Text)
	}
	// Output:
	// Reasoning `Look it up.`
	// ReasoningEnd ``
	// CallStart `tide`
	// CallArguments `{"days": 2`
	// CallCut ``
}

func TestUnknownFormat(t *testing.T) {
	_, err := rawformat.New("qwen", rawformat.Options{})
	require.EqualError(t, err,
		`unknown raw format "qwen": use one of hermes, qwen3, qwen3-coder, deepseek-r1, gemma4, harmony, llama3, mistral, `+
			`glm, kimi-k2, deepseek-v3, minimax, minimax-m3`)
	require.Nil(t, rawformat.Markers("qwen"))
	require.Equal(t, rawformat.StartTurn, rawformat.StartAfter("qwen", "<think>"))
}

func TestMarkersIncludeQuotesAndStops(t *testing.T) {
	require.Subset(t, rawformat.Markers("gemma4"), []string{"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", `<|"|>`, "<turn|>"})
}

func TestFeedAfterFlushIsAnswerText(t *testing.T) {
	p := newParser(t, "qwen3", rawformat.Options{})
	p.Feed("<think>Hm")
	p.Flush()
	require.Equal(t, []rawformat.Piece{{Kind: rawformat.Text, Text: " more"}}, p.Feed(" more<|im_"))
}

func TestStartAfter(t *testing.T) {
	for _, c := range []struct {
		format, prompt string
		want           rawformat.Start
	}{
		{"qwen3", "<|im_start|>assistant\n<think>\n", rawformat.StartThought},
		{"qwen3", "<|im_start|>assistant\n<think>\nOkay,", rawformat.StartThought},
		{"qwen3", "<|im_start|>assistant\n<think>\n\n</think>\n\n", rawformat.StartTurn},
		{"qwen3", "What is <think>?<|im_end|>\n<|im_start|>assistant\n", rawformat.StartTurn},
		{"hermes", "<|im_start|>assistant\n<think>\n", rawformat.StartTurn},
		{"deepseek-r1", "<｜Assistant｜><think>", rawformat.StartThought},
		{"deepseek-r1", "<｜Assistant｜></think>", rawformat.StartTurn},
		{"gemma4", "<tool_response|><|channel>thought\n", rawformat.StartThought},
		{"gemma4", "<|turn>model\n<|channel>thought\n<channel|>", rawformat.StartTurn},
		{"harmony", "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant", rawformat.StartTurn},
		{"mistral", "[INST]What is [THINK]?[/INST]", rawformat.StartTurn},
		{"glm", "<|assistant|><think>", rawformat.StartThought},
		{"glm", "<|user|>What is <think>?<|assistant|>", rawformat.StartTurn},
		{"glm", "<|assistant|>\n<think></think>", rawformat.StartTurn},
		{"kimi-k2", "<|im_assistant|>assistant<|im_middle|><think>", rawformat.StartThought},
		{"deepseek-v3", "<｜Assistant｜><think></think>", rawformat.StartTurn},
		{"minimax", "]~b]ai\n<think>\n", rawformat.StartThought},
		{"minimax-m3", "]~b]ai\n<mm:think>", rawformat.StartThought},
		{"minimax-m3", "Use <mm:think> tags.[e~[\n]~b]ai\n", rawformat.StartTurn},
	} {
		require.Equal(t, c.want, rawformat.StartAfter(c.format, c.prompt), "%s %q", c.format, c.prompt)
	}
}

func TestDefaultStart(t *testing.T) {
	for _, c := range []struct {
		format                    string
		thinking, afterToolResult bool
		want                      rawformat.Start
	}{
		{"deepseek-r1", true, false, rawformat.StartThought},
		{"deepseek-r1", false, true, rawformat.StartTurn},
		{"gemma4", true, true, rawformat.StartThought},
		{"gemma4", true, false, rawformat.StartTurn},
		{"gemma4", false, true, rawformat.StartTurn},
		{"qwen3", true, true, rawformat.StartTurn},
	} {
		require.Equal(t, c.want, rawformat.DefaultStart(c.format, c.thinking, c.afterToolResult), "%+v", c)
	}
}
