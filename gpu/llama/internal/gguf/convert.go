package gguf

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	configFile          = "config.json"
	tokenizerFile       = "tokenizer.json"
	tokenizerConfigFile = "tokenizer_config.json"
	templateFile        = "chat_template.jinja"

	fileTypeQ8_0  = 7
	maxVocabulary = 1 << 22
)

// ErrUnsupported marks a model that this package cannot convert.
var ErrUnsupported = errors.New("use a GGUF file or repository of this model instead")

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%s; %w", fmt.Sprintf(format, args...), ErrUnsupported)
}

// IsDescription reports whether a file name is one of the small files that
// Check and Convert read.
func IsDescription(name string) bool {
	return name == configFile || name == tokenizerFile || name == tokenizerConfigFile || name == templateFile
}

// Check says whether the model in dir can be converted, without its weights.
func Check(dir string) error {
	_, _, err := describe(dir)
	return err
}

// Convert writes the safetensors model in dir as a GGUF file, in Q8_0.
func Convert(ctx context.Context, dir string, to io.Writer) error {
	c, meta, err := describe(dir)
	if err != nil {
		return err
	}
	w, err := openWeights(dir)
	if err != nil {
		return err
	}
	defer w.close()
	tensors, err := c.tensors(w.tensors)
	if err != nil {
		return err
	}
	return write(ctx, to, meta, tensors)
}

// config is config.json.
type config struct {
	Architectures  []string `json:"architectures"`
	Activation     string   `json:"hidden_act"`
	Context        int      `json:"max_position_embeddings"`
	Hidden         int      `json:"hidden_size"`
	Intermediate   int      `json:"intermediate_size"`
	Layers         int      `json:"num_hidden_layers"`
	Heads          int      `json:"num_attention_heads"`
	KeyValueHeads  int      `json:"num_key_value_heads"`
	HeadSize       int      `json:"head_dim"`
	Vocabulary     int      `json:"vocab_size"`
	NormEpsilon    float32  `json:"rms_norm_eps"`
	TiedEmbeddings bool     `json:"tie_word_embeddings"`

	RopeTheta       float32 `json:"rope_theta"`
	RopeInterleaved bool    `json:"rope_interleaved"`
	RopeScaling     *rope   `json:"rope_scaling"`
	RopeParameters  rope    `json:"rope_parameters"`
}

type rope struct {
	Type  string  `json:"rope_type"`
	Theta float32 `json:"rope_theta"`
}

func readConfig(dir string) (config, error) {
	// These are the defaults of transformers.
	c := config{Activation: "silu", Context: 2048, NormEpsilon: 1e-6, RopeTheta: 10000, RopeParameters: rope{Type: "default"}}
	err := readJSON(dir, configFile, &c)
	switch {
	case err != nil:
		return c, err
	case !slices.Equal(c.Architectures, []string{"LlamaForCausalLM"}):
		return c, unsupported("its architecture is %v, and only LlamaForCausalLM is converted", c.Architectures)
	case c.Activation != "silu":
		return c, unsupported("its activation is %s", c.Activation)
	case c.RopeInterleaved || c.RopeParameters.Type != "default" || (c.RopeScaling != nil && c.RopeScaling.Type != "default"):
		return c, unsupported("it scales or interleaves its rotary embedding")
	case min(c.Context, c.Hidden, c.Intermediate, c.Layers, c.Heads, c.Vocabulary) < 1 || c.Vocabulary > maxVocabulary:
		return c, fmt.Errorf("%s has a missing or absurd size", configFile)
	}
	c.KeyValueHeads = cmp.Or(c.KeyValueHeads, c.Heads)
	c.HeadSize = cmp.Or(c.HeadSize, c.Hidden/c.Heads)
	c.RopeTheta = cmp.Or(c.RopeParameters.Theta, c.RopeTheta)
	return c, nil
}

func describe(dir string) (config, metadata, error) {
	var meta metadata
	c, err := readConfig(dir)
	if err != nil {
		return c, meta, err
	}
	meta.string("general.architecture", "llama")
	meta.uint("general.file_type", fileTypeQ8_0)
	meta.uint("general.quantization_version", 2)
	meta.uint("llama.context_length", c.Context)
	meta.uint("llama.embedding_length", c.Hidden)
	meta.uint("llama.feed_forward_length", c.Intermediate)
	meta.uint("llama.block_count", c.Layers)
	meta.uint("llama.vocab_size", c.Vocabulary)
	meta.uint("llama.attention.head_count", c.Heads)
	meta.uint("llama.attention.head_count_kv", c.KeyValueHeads)
	meta.uint("llama.attention.key_length", c.HeadSize)
	meta.uint("llama.attention.value_length", c.HeadSize)
	meta.float("llama.attention.layer_norm_rms_epsilon", c.NormEpsilon)
	meta.uint("llama.rope.dimension_count", c.HeadSize)
	meta.float("llama.rope.freq_base", c.RopeTheta)
	err = describeTokenizer(&meta, dir, c.Vocabulary)
	return c, meta, err
}

// tensors takes from source what llama.cpp needs, under its names. Anything
// left over would have changed the model's answers, and is an error.
func (c config) tensors(source map[string]safetensor) ([]tensor, error) {
	var tensors []tensor
	var err error
	take := func(name, from string, rotaryHeads int, shape ...int) {
		from += ".weight"
		t, ok := source[from]
		if !ok {
			err = cmp.Or(err, fmt.Errorf("tensor %s is missing", from))
		} else if !slices.Equal(t.Shape, shape) {
			err = cmp.Or(err, fmt.Errorf("tensor %s has shape %v, but %s implies %v", from, t.Shape, configFile, shape))
		}
		delete(source, from)
		tensors = append(tensors, tensor{name: name + ".weight", source: t, rotaryHeads: rotaryHeads})
	}

	take("token_embd", "model.embed_tokens", 0, c.Vocabulary, c.Hidden)
	queries, keys := c.Heads*c.HeadSize, c.KeyValueHeads*c.HeadSize
	for i := 0; i < c.Layers && err == nil; i++ {
		block, layer := fmt.Sprintf("blk.%d.", i), fmt.Sprintf("model.layers.%d.", i)
		take(block+"attn_norm", layer+"input_layernorm", 0, c.Hidden)
		take(block+"attn_q", layer+"self_attn.q_proj", c.Heads, queries, c.Hidden)
		take(block+"attn_k", layer+"self_attn.k_proj", c.KeyValueHeads, keys, c.Hidden)
		take(block+"attn_v", layer+"self_attn.v_proj", 0, keys, c.Hidden)
		take(block+"attn_output", layer+"self_attn.o_proj", 0, c.Hidden, queries)
		take(block+"ffn_norm", layer+"post_attention_layernorm", 0, c.Hidden)
		take(block+"ffn_gate", layer+"mlp.gate_proj", 0, c.Intermediate, c.Hidden)
		take(block+"ffn_up", layer+"mlp.up_proj", 0, c.Intermediate, c.Hidden)
		take(block+"ffn_down", layer+"mlp.down_proj", 0, c.Hidden, c.Intermediate)
	}
	take("output_norm", "model.norm", 0, c.Hidden)
	if c.TiedEmbeddings {
		// With no output matrix, llama.cpp uses the embeddings.
		delete(source, "lm_head.weight")
	} else {
		take("output", "lm_head", 0, c.Vocabulary, c.Hidden)
	}
	if err != nil {
		return nil, err
	}
	for name := range source {
		// Old checkpoints store this table, which follows from the settings.
		if !strings.HasSuffix(name, ".rotary_emb.inv_freq") {
			return nil, unsupported("it has a tensor %s that plain Llama lacks", name)
		}
	}
	return tensors, nil
}

func readJSON[T any](dir, name string, into *T) error {
	data, err := os.ReadFile(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return unsupported("it has no %s", name)
	} else if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return unsupported("its %s is not understood (%v)", name, err)
	}
	return nil
}
