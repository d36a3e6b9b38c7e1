package gpu

import (
	"slices"
	"strings"

	"respool/events"
)

// The kinds of engine whose quirks are known, as owned_by names them.
const (
	llamaCpp = "llamacpp"
	vLLM     = "vllm"
	sgLang   = "sglang"
	ollama   = "ollama"
)

// A kind is what is known of one kind of engine.
type kind struct {
	lacks []events.Feature
	// extras are those that it honours. Nil passes them all on.
	extras []string
	// prefills is set if it continues a last assistant message, and does not start another.
	prefills bool
	// continueFlag is set if it continues only when asked to.
	continueFlag bool
	// parsesHistory is set if arguments that are not a JSON object fail the request.
	parsesHistory bool
	// tokenIDs is set if its chat stream has token ids on request, and its completions route takes them back.
	tokenIDs bool
}

var cannotContinue = []events.Feature{events.FeatureContinueAnswer, events.FeatureContinueThought}

const sharedExtras = "chat_template_kwargs seed logit_bias ignore_eos top_k min_p repetition_penalty repeat_penalty cache_prompt "

var kinds = map[string]kind{
	llamaCpp: {
		lacks: []events.Feature{events.FeatureFormatWithTools, events.FeatureLogprobsWithTools},
		extras: strings.Fields(sharedExtras + `typical_p top_n_sigma repeat_last_n dry_multiplier dry_base dry_allowed_length
			dry_penalty_last_n xtc_probability xtc_threshold dynatemp_range dynatemp_exponent
			mirostat mirostat_tau mirostat_eta samplers grammar`),
		prefills: true, parsesHistory: true,
	},
	vLLM: {
		lacks: []events.Feature{events.FeatureContinueThought},
		extras: strings.Fields(sharedExtras + `min_tokens stop_token_ids bad_words cache_salt structured_outputs
			guided_json guided_regex guided_choice guided_grammar`),
		continueFlag: true, parsesHistory: true, tokenIDs: true,
	},
	sgLang: {
		lacks:    []events.Feature{events.FeatureContinueThought},
		extras:   strings.Fields(sharedExtras + "min_tokens stop_token_ids cache_salt regex ebnf"),
		prefills: true, continueFlag: true, parsesHistory: true,
	},
	ollama: {
		lacks:    append([]events.Feature{events.FeatureForcedCall}, cannotContinue...),
		extras:   []string{"seed", "cache_prompt"},
		prefills: true, parsesHistory: true,
	},
}

func kindOf(name string) kind {
	if known, ok := kinds[name]; ok {
		return known
	}
	return kind{lacks: cannotContinue}
}

// kindName reads owned_by. Ollama puts a model's namespace there.
func kindName(ownedBy string) string {
	switch name := strings.ToLower(ownedBy); name {
	case "library":
		return ollama
	case "llama.cpp":
		return llamaCpp
	default:
		return name
	}
}

// allLacks returns the features that it lacks, and the extra fields that it does not honour.
func (k kind) allLacks() []events.Feature {
	lacks := slices.Clone(k.lacks)
	for name := range events.ExtraFields() {
		if k.extras != nil && !slices.Contains(k.extras, name) {
			lacks = append(lacks, events.Feature(name))
		}
	}
	slices.Sort(lacks)
	return lacks
}
