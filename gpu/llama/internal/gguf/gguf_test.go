package gguf

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/x448/float16"
)

// tinyModel writes a one-layer model, with one replacement made in its JSON.
func tinyModel(t *testing.T, old, replacement string) string {
	t.Helper()
	header, size := map[string]safetensor{}, int64(0)
	for name, shape := range map[string][]int{
		"model.embed_tokens": {5, 32}, "model.norm": {32}, "lm_head": {5, 32},
		"model.layers.0.input_layernorm": {32}, "model.layers.0.post_attention_layernorm": {32},
		"model.layers.0.self_attn.q_proj": {32, 32}, "model.layers.0.self_attn.k_proj": {16, 32},
		"model.layers.0.self_attn.v_proj": {16, 32}, "model.layers.0.self_attn.o_proj": {32, 32},
		"model.layers.0.mlp.gate_proj": {8, 32}, "model.layers.0.mlp.up_proj": {8, 32}, "model.layers.0.mlp.down_proj": {32, 8},
	} {
		st := safetensor{Type: "F16", Shape: shape}
		st.Offsets = [2]int64{size, size + int64(2*st.rows()*st.columns())}
		header[name+".weight"], size = st, st.Offsets[1]
	}
	encoded, err := json.Marshal(header)
	require.NoError(t, err)
	edit := func(s string) string { return strings.Replace(s, old, replacement, 1) }

	dir := t.TempDir()
	for name, text := range map[string]string{
		"model.safetensors": string(appendString(nil, edit(string(encoded)))) + string(make([]byte, size)),
		configFile: edit(`{"architectures":["LlamaForCausalLM"],"hidden_size":32,"intermediate_size":8,"num_hidden_layers":1,
			"num_attention_heads":2,"num_key_value_heads":1,"vocab_size":5,"max_position_embeddings":512,
			"rope_scaling":null,"tie_word_embeddings":false}`),
		tokenizerFile: edit(`{"added_tokens":[{"id":3,"content":"<end>","special":true}],"pre_tokenizer":{"type":"ByteLevel"},
			"model":{"type":"BPE","vocab":{"a":0,"b":1,"ab":2},"merges":[["a","b"]]}}`),
		tokenizerConfigFile: edit(`{"bos_token":null,"eos_token":{"content":"<end>"},` +
			`"chat_template":[{"name":"default","template":"{{ chat }}"}]}`),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func convert(t *testing.T, dir string) []byte {
	t.Helper()
	var out bytes.Buffer
	require.NoError(t, Convert(t.Context(), dir, &out))
	return out.Bytes()
}

func TestConvert(t *testing.T) {
	out := convert(t, tinyModel(t, "", ""))
	for _, want := range []string{"output.weight", "blk.0.attn_q.weight", "gpt-2", "a b", "[PAD4]", "{{ chat }}"} {
		require.True(t, bytes.Contains(out, appendString(nil, want)), want)
	}
	n, err := contextLength(&reader{in: bufio.NewReader(bytes.NewReader(out))})
	require.NoError(t, err)
	require.Equal(t, 512, n)

	tied := convert(t, tinyModel(t, `"tie_word_embeddings":false`, `"tie_word_embeddings":true`))
	require.False(t, bytes.Contains(tied, appendString(nil, "output.weight")))
}

func TestRefusals(t *testing.T) {
	const advice = "; use a GGUF"
	for _, c := range []struct{ old, replacement, want string }{
		{"LlamaForCausalLM", "Qwen3ForCausalLM", "only LlamaForCausalLM is converted" + advice},
		{`"rope_scaling":null`, `"rope_scaling":{"rope_type":"llama3"}`, "rotary embedding" + advice},
		{`"BPE"`, `"BPE","byte_fallback":true`, "byte-level BPE" + advice},
		{"ByteLevel", "Metaspace", "unknown way" + advice},
		{`"F16"`, `"I8"`, advice},
		{`{"lm_head`, `{"bias":{"dtype":"F16","shape":[1],"data_offsets":[0,2]},"lm_head`, "plain Llama lacks" + advice},
		{`{"content":"<end>"}`, "null", "end-of-sequence token" + advice},
		{`"num_attention_heads":2`, `"num_attention_heads":0`, "absurd size"},
		{`"num_hidden_layers":1`, `"num_hidden_layers":2`, "model.layers.1.input_layernorm.weight is missing"},
		{`"intermediate_size":8`, `"intermediate_size":9`, "has shape [8 32]"},
		{`"ab":2`, `"ab":7`, "outside the model's vocabulary"},
		{`[5,32]`, `[500,32]`, "cut short or corrupt"},
	} {
		require.ErrorContains(t, Convert(t.Context(), tinyModel(t, c.old, c.replacement), io.Discard), c.want)
	}
	require.ErrorIs(t, Check(t.TempDir()), ErrUnsupported)
}

func TestRotaryRowsAreInterleavedWithinEachHead(t *testing.T) {
	q := tensor{source: safetensor{Shape: []int{8, 1}}, rotaryHeads: 2}
	var rows []int
	for row := range 8 {
		rows = append(rows, q.sourceRow(row))
	}
	require.Equal(t, []int{0, 2, 1, 3, 4, 6, 5, 7}, rows)
}

func TestQ8IsWithinAStep(t *testing.T) {
	values := make([]float32, 2*blockValues)
	for i := range blockValues {
		values[i] = float32(math.Sin(float64(i)))
	}
	encoded := appendQ8(nil, values)
	require.Len(t, encoded, 2*blockBytes)
	for i, want := range values {
		block := encoded[i/blockValues*blockBytes:]
		scale := float16.Frombits(le.Uint16(block)).Float32()
		require.InDelta(t, want, scale*float32(int8(block[2+i%blockValues])), 0.6/127)
	}
}

func TestContextLength(t *testing.T) {
	n, err := ContextLength("../../../../testdata/engines/scripted.gguf")
	require.NoError(t, err)
	require.Positive(t, n)

	var meta metadata
	meta.strings("tokens", []string{"a", "bc"})
	meta.ints("kinds", []int32{1, 2})
	meta.uint("other.context_length", 7)
	meta.uint("mine.context_length", 4096)
	meta.string("general.architecture", "mine")
	var file bytes.Buffer
	require.NoError(t, write(t.Context(), &file, meta, nil))
	whole := bytes.TrimRight(file.Bytes(), "\x00")
	for size := range len(whole) + 1 {
		n, err := contextLength(&reader{in: bufio.NewReader(bytes.NewReader(whole[:size]))})
		if size < len(whole) {
			require.Error(t, err, "cut at %d", size)
		} else {
			require.NoError(t, err)
			require.Equal(t, 4096, n)
		}
	}
}
