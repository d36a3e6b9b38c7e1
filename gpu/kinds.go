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
	llamaCpp   = "llamacpp"
	vLLM       = "vllm"
	sgLang     = "sglang"
	ollama     = "ollama"
	mlxLM      = "mlx-lm"
	vLLMMLX    = "vllm-mlx"
	mlxVLM     = "mlx-vlm"
	xinference = "xinference"
)

var kinds = map[string]*kind{
	llamaCpp:   llamaCppKind,
	vLLM:       vLLMKind,
	sgLang:     sgLangKind,
	ollama:     ollamaKind,
	mlxLM:      mlxLMKind,
	vLLMMLX:    vLLMMLXKind,
	mlxVLM:     mlxVLMKind,
	xinference: xinferenceKind,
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
	signs:    signs{owners: []string{"llamacpp", "llama.cpp"}},
	lacks:    []events.Feature{events.FeatureLogprobsWithTools}, // ran: a 400
	extras: strings.Fields(samplingExtras + `ignore_eos repeat_penalty typical_p top_n_sigma repeat_last_n
		dry_multiplier dry_base dry_allowed_length dry_penalty_last_n xtc_probability xtc_threshold
		dynatemp_range dynatemp_exponent mirostat mirostat_tau mirostat_eta samplers grammar`),
	renamedExtras:      map[string]string{"repetition_penalty": "repeat_penalty"},
	takesSeed:          true,                              // ran
	leastTopLogprobs:   1,                                 // ran
	ignoresCallName:    true,                              // ran
	ignoresJSONObject:  true,                              // ran
	endsWithDone:       true,                              // ran
	healthRoute:        "/health",                         // ran
	reportRoute:        "/props",                          // ran
	reportsPerModel:    true,                              // ran: with --models-dir
	enforcesSchema:     true,                              // ran
	formatForbidsCalls: true,                              // ran
	cache:              cacheFacts{hasPromptSwitch: true}, // ran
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
	signs:    signs{owners: []string{"vllm", "vllm-frontend-rs"}}, // ran, and read for its Rust front end
	lacks:    []events.Feature{events.FeatureContinueThought},     // read
	extras: strings.Fields(samplingExtras + `ignore_eos repetition_penalty min_tokens stop_token_ids bad_words cache_salt
		structured_outputs`),
	structuredExtras: map[string]string{ // read: it has removed these fields
		"guided_json": "json", "guided_regex": "regex", "guided_choice": "choice", "guided_grammar": "grammar",
	},
	enforcesSchema:            true, // read
	forcesOnlyStrictArguments: true, // ran
	formatForbidsCalls:        true, // read: it does with some parsers and tools
	refusesLargeBudget:        true, // ran
	renamedExtras:             toRepetitionPenalty,
	takesSeed:                 true,                                   // read
	endsWithDone:              true,                                   // ran
	healthRoute:               "/health",                              // ran
	cache:                     cacheFacts{takesSaltField: true},       // ran
	thinking:                  thinkingFacts{refusesEffortNone: true}, // read: its Harmony renderer does
	history: historyFacts{ // read
		needsObjectArguments: true, readsReasoningField: true, needsContinueFlag: true,
	},
	raw: rawFacts{
		switches:             parserSwitches{SkipSpecialTokens: new(false), SpacesBetweenTokens: new(false)}, // ran
		choiceNoneKeepsTools: true,                                                                           // ran
		alwaysParses:         []string{"harmony"},                                                            // read
	},
	tokenizer: tokenizerFacts{showsChatPrompt: true, streamsIDs: true}, // ran
}

var sgLangKind = &kind{
	evidence: evidence{ran: "0.5.23", read: "1.0.1"},
	signs:    signs{owners: []string{"sglang"}},
	lacks:    []events.Feature{events.FeatureContinueThought}, // read
	extras: strings.Fields(samplingExtras + `ignore_eos repetition_penalty min_tokens stop_token_ids
		cache_salt regex ebnf`),
	renamedExtras:             toRepetitionPenalty,
	takesSeed:                 true,                             // read
	endsWithDone:              true,                             // ran
	enforcesSchema:            true,                             // read
	forcesOnlyStrictArguments: true,                             // ran
	formatForbidsCalls:        true,                             // read: it does with some parsers and tools
	refusesLargeBudget:        true,                             // ran
	reportRoute:               "/model_info",                    // read
	healthRoute:               "/ready",                         // read: its /health generates a token
	cache:                     cacheFacts{takesSaltField: true}, // ran
	history: historyFacts{ // read
		needsObjectArguments: true, prefills: true, needsContinueFlag: true,
	},
	raw: rawFacts{ // read
		switches: parserSwitches{SeparateReasoning: new(false), SkipSpecialTokens: new(false)},
	},
	tokenizer: tokenizerFacts{routePrefix: "/v1", refusesGenerationFlag: true, showsChatPrompt: true}, // ran
}

var ollamaKind = &kind{
	evidence: evidence{ran: "0.24.0", read: "0.33"},
	signs:    signs{owners: []string{"library"}, versionRoute: "/api/version", defaultTag: ":latest"}, // ran
	lacks: []events.Feature{
		events.FeatureForcedCall,                                    // ran
		events.FeatureImageURLs,                                     // read
		events.FeatureContinueAnswer, events.FeatureContinueThought, // read: it depends on the model's renderer
	},
	extras:             []string{"seed", "cache_prompt"},   // read
	takesSeed:          true,                               // read
	endsWithDone:       true,                               // ran
	enforcesSchema:     true,                               // read
	formatForbidsCalls: true,                               // read
	cutsPromptSilently: true,                               // ran
	slots:              1,                                  // read: the default of OLLAMA_NUM_PARALLEL, which it does not report
	busy:               busyFacts{message: "server busy"},  // read
	thinking:           thinkingFacts{ignoresKwargs: true}, // read
	history: historyFacts{ // read
		needsObjectArguments: true, readsReasoningField: true, prefills: true,
	},
}

// mlxBudget replaces the short default budgets of the MLX servers.
const mlxBudget = 32768

// mlxLMKind takes a seed, but then serves the request alone, outside its batch (read). So only a client's own seed is sent.
var mlxLMKind = &kind{
	evidence: evidence{ran: "0.32.2", read: "0.32.2"},
	// It has no owned_by, and runs on Python's plain HTTP server.
	signs: signs{headers: map[string]string{"Server": "BaseHTTP/", "Access-Control-Allow-Methods": "*"}}, // ran
	lacks: []events.Feature{
		events.FeatureForcedCall, events.FeatureFormat, events.FeatureLogprobs, // ran
		events.FeatureImages, events.FeatureContinueAnswer, events.FeatureContinueThought, // read
	},
	extras:        strings.Fields(samplingExtras + "repetition_penalty xtc_probability xtc_threshold"), // read
	renamedExtras: toRepetitionPenalty,
	ignoresStop:   true,                                     // ran: it can take a stop sequence out of the text, and go on
	budgetIfNone:  mlxBudget,                                // ran: its default is 512
	endsWithDone:  true,                                     // ran
	healthRoute:   "/health",                                // ran
	slots:         32,                                       // read: the default of --decode-concurrency
	history:       historyFacts{needsObjectArguments: true}, // read
}

// vLLMMLXKind leaves a stop sequence in the text (ran), where the fold finds it.
var vLLMMLXKind = &kind{
	evidence: evidence{ran: "0.6.0", read: "0.6.0"},
	signs:    signs{owners: []string{"vllm-mlx"}}, // ran
	lacks: []events.Feature{
		events.FeatureForcedCall, events.FeatureLogprobs, // ran
		events.FeatureContinueAnswer, events.FeatureContinueThought, // read
	},
	extras:        strings.Fields("chat_template_kwargs logit_bias top_k min_p cache_prompt repetition_penalty"), // read
	renamedExtras: toRepetitionPenalty,
	endsWithDone:  true,                                                                   // ran
	healthRoute:   "/health",                                                              // read
	reportRoute:   "/health",                                                              // read
	slots:         1,                                                                      // ran: without --continuous-batching
	busy:          busyFacts{message: "Internal server error", statusRoute: "/v1/status"}, // ran, and read for the route
	thinking:      thinkingFacts{hasSwitchField: true},                                    // read
}

var mlxVLMKind = &kind{
	evidence: evidence{ran: "0.8.6", read: "0.8.6"},
	signs:    signs{headers: map[string]string{"Server": "mlx_vlm/"}}, // read
	lacks: []events.Feature{
		events.FeatureForcedCall,                                    // ran
		events.FeatureContinueAnswer, events.FeatureContinueThought, // read
	},
	extras:             strings.Fields(samplingExtras + "repetition_penalty typical_p top_n_sigma"), // read
	renamedExtras:      toRepetitionPenalty,
	ignoresStop:        true,                                                     // ran
	formatForbidsCalls: true,                                                     // ran
	budgetIfNone:       mlxBudget,                                                // read: its default is 2048
	endsWithDone:       true,                                                     // ran
	healthRoute:        "/health",                                                // read
	cache:              cacheFacts{saltHeader: "X-APC-Tenant"},                   // read
	thinking:           thinkingFacts{ignoresKwargs: true, hasSwitchField: true}, // read
}

// xinferenceKind runs other engines behind one API, so what it honours depends on the model. It is treated like an unknown engine.
var xinferenceKind = &kind{
	evidence: evidence{ran: "4.1.0", read: "4.1.0"},
	signs:    signs{owners: []string{"xinference"}}, // ran
	lacks:    unknownKind.lacks,
}
