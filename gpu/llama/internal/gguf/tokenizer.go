package gguf

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// llama.cpp's kinds of token.
const (
	tokenNormal      = 1
	tokenControl     = 3
	tokenUserDefined = 4
	tokenUnused      = 5
)

// tokenizer is tokenizer.json.
type tokenizer struct {
	AddedTokens []struct {
		ID      int    `json:"id"`
		Content string `json:"content"`
		Special bool   `json:"special"`
	} `json:"added_tokens"`
	Normalizer    *step `json:"normalizer"`
	PreTokenizer  step  `json:"pre_tokenizer"`
	PostProcessor step  `json:"post_processor"`
	Model         struct {
		Type         string         `json:"type"`
		ByteFallback bool           `json:"byte_fallback"`
		IgnoreMerges bool           `json:"ignore_merges"`
		Vocab        map[string]int `json:"vocab"`
		Merges       []merge        `json:"merges"`
	} `json:"model"`
}

// step is a stage of a tokenizer, or a sequence of them.
type step struct {
	Type             string `json:"type"`
	PreTokenizers    []step `json:"pretokenizers"`
	Processors       []step `json:"processors"`
	IndividualDigits bool   `json:"individual_digits"`
	AddPrefixSpace   bool   `json:"add_prefix_space"`
	UseRegex         *bool  `json:"use_regex"`
	Single           []struct {
		SpecialToken *struct{} `json:"SpecialToken"`
	} `json:"single"`
}

// splitsLikeGPT2 reports whether the step is GPT-2's split into words.
func (s step) splitsLikeGPT2() bool {
	return s.Type == "ByteLevel" && !s.AddPrefixSpace && (s.UseRegex == nil || *s.UseRegex)
}

// addsBOS reports whether the step puts a special token before the text.
func (s step) addsBOS() bool {
	for _, inner := range s.Processors {
		if inner.addsBOS() {
			return true
		}
	}
	return len(s.Single) > 0 && s.Single[0].SpecialToken != nil
}

// merge is two tokens with a space between. Newer files write it as a pair.
type merge string

func (m *merge) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(m))
	}
	var pair []string
	err := json.Unmarshal(data, &pair)
	*m = merge(strings.Join(pair, " "))
	return err
}

// tokenizerConfig is tokenizer_config.json.
type tokenizerConfig struct {
	BOS          tokenName    `json:"bos_token"`
	EOS          tokenName    `json:"eos_token"`
	ChatTemplate chatTemplate `json:"chat_template"`
}

// tokenName is a token's text, written bare or inside an object.
type tokenName string

func (n *tokenName) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, (*string)(n))
	}
	return json.Unmarshal(data, &struct {
		Content *string `json:"content"`
	}{(*string)(n)})
}

// chatTemplate is a template, or the default among a list of named ones.
type chatTemplate string

func (t *chatTemplate) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(t))
	}
	var list []struct{ Name, Template string }
	err := json.Unmarshal(data, &list)
	for _, named := range list {
		if named.Name == "default" {
			*t = chatTemplate(named.Template)
		}
	}
	return err
}

// preTokenizer returns llama.cpp's name for the way that text is split. It has a
// fixed list of them, and a near miss degrades the model silently.
func (t *tokenizer) preTokenizer() (string, error) {
	if t.Model.Type != "BPE" || t.Model.ByteFallback || t.Model.IgnoreMerges || t.Normalizer != nil {
		return "", unsupported("its tokenizer is not plain byte-level BPE")
	}
	switch steps := t.PreTokenizer.PreTokenizers; {
	case t.PreTokenizer.splitsLikeGPT2():
		return "gpt-2", nil
	case len(steps) == 2 && steps[0].Type == "Digits" && steps[0].IndividualDigits && steps[1].splitsLikeGPT2():
		return "smollm", nil
	}
	return "", unsupported("its tokenizer splits text in an unknown way")
}

// vocabulary lists the tokens by id. Embeddings are often padded beyond the
// last real token.
func (t *tokenizer) vocabulary(size int) (tokens []string, kinds []int32, err error) {
	tokens, kinds = make([]string, size), make([]int32, size)
	for id := range tokens {
		tokens[id], kinds[id] = fmt.Sprintf("[PAD%d]", id), tokenUnused
	}
	put := func(id int, text string, kind int32) {
		if id < 0 || id >= size {
			err = fmt.Errorf("token %d lies outside the model's vocabulary of %d", id, size)
			return
		}
		tokens[id], kinds[id] = text, kind
	}
	for text, id := range t.Model.Vocab {
		put(id, text, tokenNormal)
	}
	for _, added := range t.AddedTokens {
		if added.Special {
			put(added.ID, added.Content, tokenControl)
		} else {
			put(added.ID, added.Content, tokenUserDefined)
		}
	}
	return tokens, kinds, err
}

// describeTokenizer adds the tokenizer and the chat template in dir to meta.
func describeTokenizer(meta *metadata, dir string, size int) error {
	var t tokenizer
	if err := readJSON(dir, tokenizerFile, &t); err != nil {
		return err
	}
	var config tokenizerConfig
	if err := readJSON(dir, tokenizerConfigFile, &config); err != nil {
		return err
	}
	if text, err := os.ReadFile(filepath.Join(dir, templateFile)); err == nil {
		config.ChatTemplate = chatTemplate(text)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	pre, err := t.preTokenizer()
	if err != nil {
		return err
	}
	tokens, kinds, err := t.vocabulary(size)
	if err != nil {
		return err
	}
	merges := make([]string, len(t.Model.Merges))
	for i, m := range t.Model.Merges {
		merges[i] = string(m)
	}

	meta.string("tokenizer.ggml.model", "gpt2")
	meta.string("tokenizer.ggml.pre", pre)
	meta.strings("tokenizer.ggml.tokens", tokens)
	meta.ints("tokenizer.ggml.token_type", kinds)
	meta.strings("tokenizer.ggml.merges", merges)
	meta.bool("tokenizer.ggml.add_bos_token", t.PostProcessor.addsBOS())
	eos := slices.Index(tokens, string(config.EOS))
	if eos < 0 {
		return unsupported("its tokenizer names no end-of-sequence token")
	}
	meta.uint("tokenizer.ggml.eos_token_id", eos)
	// Without one, llama.cpp would take an arbitrary token for the beginning.
	bos := slices.Index(tokens, string(config.BOS))
	if bos < 0 {
		bos = eos
	}
	meta.uint("tokenizer.ggml.bos_token_id", bos)
	if config.ChatTemplate != "" {
		meta.string("tokenizer.chat_template", string(config.ChatTemplate))
	}
	return nil
}
