package events

import (
	"iter"
	"maps"
)

// A JSONType is the type that an engine extra must have.
type JSONType string

// The types, worded for error messages.
const (
	AnInteger JSONType = "an integer"
	ANumber   JSONType = "a number"
	ABoolean  JSONType = "a boolean"
	AString   JSONType = "a string"
	AnArray   JSONType = "an array"
	AnObject  JSONType = "an object"
	AnyValue  JSONType = "any value"
)

// extraFields are the request fields that pass through to the engine. It is a
// closed list, so that a caller cannot reach the engine's other switches, such
// as the one that replaces its chat template.
var extraFields = map[string]JSONType{
	"chat_template_kwargs": AnObject, "seed": AnInteger, "logit_bias": AnyValue, "ignore_eos": ABoolean,
	"top_k": AnInteger, "min_p": ANumber, "typical_p": ANumber, "top_n_sigma": ANumber,
	"repetition_penalty": ANumber, "repeat_penalty": ANumber, "repeat_last_n": AnInteger,
	"dry_multiplier": ANumber, "dry_base": ANumber, "dry_allowed_length": AnInteger, "dry_penalty_last_n": AnInteger,
	"xtc_probability": ANumber, "xtc_threshold": ANumber, "dynatemp_range": ANumber, "dynatemp_exponent": ANumber,
	"mirostat": AnInteger, "mirostat_tau": ANumber, "mirostat_eta": ANumber, "samplers": AnArray,
	"min_tokens": AnInteger, "stop_token_ids": AnArray, "bad_words": AnArray,
	"grammar": AString, "regex": AString, "ebnf": AString, "structured_outputs": AnObject,
	"guided_json": AnyValue, "guided_regex": AString, "guided_choice": AnArray, "guided_grammar": AString,
	"cache_prompt": ABoolean, "cache_salt": AString,
}

// ExtraField reports whether a field is an engine extra, and of which type.
func ExtraField(name string) (JSONType, bool) {
	kind, ok := extraFields[name]
	return kind, ok
}

// ExtraFields names every engine extra.
func ExtraFields() iter.Seq[string] { return maps.Keys(extraFields) }
