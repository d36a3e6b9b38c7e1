package gpu

import (
	"strings"

	"respool/events"
)

// This file is the one place that says how engines differ. Each fact is marked
// "ran" if it was seen on the version in evidence.ran, and "read" if it comes
// from the source of the version in evidence.read.

// The names of the kinds, as events.Model.Engine has them. They are stored in logs.
const (
	llamaCpp = "llamacpp"
	vLLM     = "vllm"
	sgLang   = "sglang"
	ollama   = "ollama"
)

var kinds = map[string]*kind{
	llamaCpp: llamaCppKind,
	vLLM:     vLLMKind,
	sgLang:   sgLangKind,
	ollama:   ollamaKind,
}

// samplingExtras are honoured by most engines. Those without a prompt cache switch lose nothing by ignoring cache_prompt.
const samplingExtras = "chat_template_kwargs seed logit_bias top_k min_p cache_prompt "

var toRepetitionPenalty = map[string]string{"repeat_penalty": "repetition_penalty"}

// unknownKind is assumed to do what OpenAI's API describes, and to have vLLM's /tokenize if it has any.
var unknownKind = &kind{
	lacks:       []events.Feature{events.FeatureContinueAnswer, events.FeatureContinueThought},
	healthRoute: "/health",
}

var llamaCppKind = &kind{
	evidence: evidence{ran: "build 9222"},
	owners:   []string{"llamacpp", "llama.cpp"},
	lacks: []events.Feature{
		events.FeatureFormatWithTools,   // ran
		events.FeatureLogprobsWithTools, // ran: a 400
	},
	extras: strings.Fields(samplingExtras + `ignore_eos repeat_penalty typical_p top_n_sigma repeat_last_n
		dry_multiplier dry_base dry_allowed_length dry_penalty_last_n xtc_probability xtc_threshold
		dynatemp_range dynatemp_exponent mirostat mirostat_tau mirostat_eta samplers grammar`),
	renamedExtras:     map[string]string{"repetition_penalty": "repeat_penalty"},
	takesSeed:         true,      // ran
	leastTopLogprobs:  1,         // ran
	ignoresCallName:   true,      // ran
	ignoresJSONObject: true,      // ran
	endsWithDone:      true,      // ran
	healthRoute:       "/health", // ran
	hasProps:          true,      // ran
	history: historyFacts{ // ran
		needsObjectArguments: true, prefills: true, prefillsAfterTemplate: true, addsNewlineToThought: true,
	},
	raw: rawFacts{ // ran
		viaCompletions: true, switches: parserSwitches{ReasoningFormat: "none"}, choiceNoneKeepsTools: true,
	},
	tokenizer: tokenizerFacts{takesOnlyText: true}, // ran
}

var vLLMKind = &kind{
	evidence: evidence{ran: "0.32.0", read: "0.35.0"},
	owners:   []string{"vllm", "vllm-frontend-rs"},            // ran, and read for its Rust front end
	lacks:    []events.Feature{events.FeatureContinueThought}, // read
	extras: strings.Fields(samplingExtras + `ignore_eos repetition_penalty min_tokens stop_token_ids bad_words cache_salt
		structured_outputs guided_json guided_regex guided_choice guided_grammar`),
	renamedExtras: toRepetitionPenalty,
	takesSeed:     true,                                   // read
	endsWithDone:  true,                                   // ran
	healthRoute:   "/health",                              // ran
	thinking:      thinkingFacts{refusesEffortNone: true}, // read: its Harmony renderer does
	history: historyFacts{ // read
		needsObjectArguments: true, readsReasoningField: true, needsContinueFlag: true,
	},
	raw: rawFacts{
		switches:             parserSwitches{SkipSpecialTokens: new(false), SpacesBetweenTokens: new(false)}, // ran
		choiceNoneKeepsTools: true,                                                                           // ran
		alwaysParses:         []string{"harmony"},                                                            // read
	},
	tokenizer: tokenizerFacts{streamsIDs: true}, // ran
}

var sgLangKind = &kind{
	evidence:      evidence{ran: "0.5.23", read: "1.0.1"},
	owners:        []string{"sglang"},
	lacks:         []events.Feature{events.FeatureContinueThought}, // read
	extras:        strings.Fields(samplingExtras + "ignore_eos repetition_penalty min_tokens stop_token_ids cache_salt regex ebnf"),
	renamedExtras: toRepetitionPenalty,
	takesSeed:     true,     // read
	endsWithDone:  true,     // ran
	healthRoute:   "/ready", // read: its /health generates a token
	history: historyFacts{ // read
		needsObjectArguments: true, prefills: true, needsContinueFlag: true,
	},
	raw: rawFacts{ // read
		switches: parserSwitches{SeparateReasoning: new(false), SkipSpecialTokens: new(false)},
	},
	tokenizer: tokenizerFacts{routePrefix: "/v1", refusesGenerationFlag: true}, // ran
}

var ollamaKind = &kind{
	evidence: evidence{ran: "0.24.0", read: "0.33"},
	owners:   []string{"library"},
	lacks: []events.Feature{
		events.FeatureForcedCall,                                    // ran
		events.FeatureContinueAnswer, events.FeatureContinueThought, // read: it depends on the model's renderer
	},
	extras:       []string{"seed", "cache_prompt"},   // read
	takesSeed:    true,                               // read
	endsWithDone: true,                               // ran
	thinking:     thinkingFacts{ignoresKwargs: true}, // read
	history: historyFacts{ // read
		needsObjectArguments: true, readsReasoningField: true, prefills: true,
	},
}
