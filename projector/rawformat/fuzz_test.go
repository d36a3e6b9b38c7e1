package rawformat_test

import "testing"

func fuzzFormat(f *testing.F, format string) {
	for _, s := range readScenarios(f, format) {
		f.Add(s.text, uint8(s.options.Start), uint8(2))
	}
	f.Fuzz(func(t *testing.T, text string, options, size uint8) {
		// The checks are not linear, and longer text reaches no more states.
		text = text[:min(len(text), 1024)]
		checkAnyText(t, format, optionsFrom(options), text, int(size%32)+1)
	})
}

func FuzzHermes(f *testing.F)     { fuzzFormat(f, "hermes") }
func FuzzQwen3(f *testing.F)      { fuzzFormat(f, "qwen3") }
func FuzzQwen3Coder(f *testing.F) { fuzzFormat(f, "qwen3-coder") }
func FuzzDeepSeekR1(f *testing.F) { fuzzFormat(f, "deepseek-r1") }
func FuzzGemma4(f *testing.F)     { fuzzFormat(f, "gemma4") }
func FuzzHarmony(f *testing.F)    { fuzzFormat(f, "harmony") }
func FuzzLlama3(f *testing.F)     { fuzzFormat(f, "llama3") }
func FuzzMistral(f *testing.F)    { fuzzFormat(f, "mistral") }
func FuzzGLM(f *testing.F)        { fuzzFormat(f, "glm") }
func FuzzKimiK2(f *testing.F)     { fuzzFormat(f, "kimi-k2") }
func FuzzDeepSeekV3(f *testing.F) { fuzzFormat(f, "deepseek-v3") }
func FuzzMiniMax(f *testing.F)    { fuzzFormat(f, "minimax") }
func FuzzMiniMaxM3(f *testing.F)  { fuzzFormat(f, "minimax-m3") }
