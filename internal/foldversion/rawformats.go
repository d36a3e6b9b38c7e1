package foldversion

import "slices"

// The raw formats of each version, in the order of rawformat.Names.
var (
	rawFormats1 = []string{"hermes", "qwen3", "qwen3-coder", "deepseek-r1", "gemma4", "harmony", "llama3", "mistral"}
	rawFormats2 = slices.Concat(rawFormats1, []string{"glm", "kimi-k2", "deepseek-v3", "minimax", "minimax-m3"})
)
