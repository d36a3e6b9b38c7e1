package gpu

import (
	"slices"

	"respool/events"
)

// A kind is what is known of one kind of engine. The table in kinds.go has the
// values. All other code asks for a fact, and never for a kind's name.
type kind struct {
	evidence evidence
	signs    signs

	// lacks are the features that it ignores or refuses. A request that needs one gets a 400.
	lacks []events.Feature
	// extras are the engine extras that it honours. Nil passes them all on.
	extras []string
	// renamedExtras maps an extra to this engine's name for it.
	renamedExtras map[string]string
	// structuredExtras maps an extra that it ignores to the key of structured_outputs that has the same effect.
	structuredExtras map[string]string
	// takesSeed is set if a seed makes its sampling repeatable, and costs nothing else.
	takesSeed bool
	// leastTopLogprobs is the lowest top_logprobs at which it sends any logprobs.
	leastTopLogprobs int
	// ignoresCallName is set if it ignores a tool_choice that names a tool, but honours "required".
	ignoresCallName bool
	// ignoresJSONObject is set if it ignores the format json_object, but honours a schema.
	ignoresJSONObject bool
	// enforcesSchema is set if its answer always keeps to a JSON format. The fold checks the answers of other engines.
	enforcesSchema bool
	// formatForbidsCalls is set if the model can call no tool while its answer is constrained to JSON.
	formatForbidsCalls bool
	// forcesOnlyStrictArguments is set if the arguments of a forced call can be any JSON unless the tool is strict.
	forcesOnlyStrictArguments bool
	// ignoresStop is set if it ignores stop sequences or applies them wrongly, so that they are left to the fold.
	ignoresStop bool
	// refusesLargeBudget is set if it refuses a budget that its context has no room for, and fills the context if given none.
	refusesLargeBudget bool
	// budgetIfNone is sent when the client sets no budget, if the engine's own default would cut ordinary answers.
	budgetIfNone int
	// cutsPromptSilently is set if it drops part of a prompt that is too long. Ollama's native routes can find that out.
	cutsPromptSilently bool
	// endsWithDone is set if every whole stream of its ends with usage and [DONE].
	endsWithDone bool

	// healthRoute answers 503 while the engine can take no work. Empty means that it has none that is cheap to ask.
	healthRoute string
	// reportRoute answers with a selfReport, unless it is empty.
	reportRoute string
	// reportsPerModel is set if that route needs a model's name when the engine loads models on demand.
	reportsPerModel bool
	// slots is how many requests it serves at once unless it reports otherwise. Zero means defaultSlots.
	slots int

	busy      busyFacts
	cache     cacheFacts
	thinking  thinkingFacts
	history   historyFacts
	raw       rawFacts
	tokenizer tokenizerFacts
}

// evidence names the versions from which a kind's facts come.
type evidence struct {
	// ran is the version that was run behind respool, and read is the one whose source was read.
	ran, read string
}

// signs are how a kind is recognised in the reply to /v1/models.
type signs struct {
	// owners are its values of owned_by, in lower case.
	owners []string
	// headers has the start of each header that identifies it when owned_by is missing.
	headers map[string]string
	// versionRoute is set if owned_by is a model's namespace. The engine is then known by answering this route.
	versionRoute string
	// defaultTag ends the listed name of a model that it also serves without that ending.
	defaultTag string
}

// busyFacts say how an engine turns a request away while it serves others.
type busyFacts struct {
	// message is part of its error. Empty means that it queues such requests.
	message string
	// statusRoute is set if other faults have that message too. It reports num_running.
	statusRoute string
}

// cacheFacts say how tenants can be kept apart in an engine's prompt cache.
type cacheFacts struct {
	// takesSaltField is set if its chat and completions routes share a cache only among requests with the same cache_salt.
	takesSaltField bool
	// saltHeader names a header that has the same effect.
	saltHeader string
	// hasPromptSwitch is set if cache_prompt:false keeps a request from using the cache.
	hasPromptSwitch bool
}

// thinkingFacts say how an engine is told whether, and how hard, to think.
type thinkingFacts struct {
	// refusesEffortNone is set if reasoning_effort must be left out to switch thinking off.
	refusesEffortNone bool
	// ignoresKwargs is set if chat_template_kwargs never reach the chat template.
	ignoresKwargs bool
	// hasSwitchField is set if it reads enable_thinking as a field of the request.
	hasSwitchField bool
}

// historyFacts say how an engine reads the messages of a request.
type historyFacts struct {
	// needsObjectArguments is set if a call whose arguments are not a JSON object fails the request.
	needsObjectArguments bool
	// readsReasoningField is set if it reads an earlier thought from "reasoning", and not from "reasoning_content".
	readsReasoningField bool
	// prefills is set if it continues or rewrites a last assistant message, and does not start another.
	prefills bool
	// needsContinueFlag is set if it continues a message only when continue_final_message asks it to.
	needsContinueFlag bool
	// prefillsAfterTemplate is set if it appends the text to continue after the chat template has run, so that nothing trims it.
	prefillsAfterTemplate bool
	// addsNewlineToThought is set if it reports the newline before a thought's closing tag, and writes another when it prefills.
	addsNewlineToThought bool
}

// rawFacts say how to get a model's text from an engine unparsed.
type rawFacts struct {
	// viaCompletions is set if only /v1/completions keeps control tokens. That route takes no image or tool grammar.
	viaCompletions bool
	// switches turn its parsers off on the chat route.
	switches parserSwitches
	// choiceNoneKeepsTools is set if tool_choice "none" turns its call parser off, and leaves the tools in the prompt.
	choiceNoneKeepsTools bool
	// alwaysParses are the raw formats that it parses whatever it is asked.
	alwaysParses []string
}

// tokenizerFacts say how an engine turns a prompt into tokens, and back.
type tokenizerFacts struct {
	// routePrefix comes before /tokenize and /detokenize.
	routePrefix string
	// takesOnlyText is set if /tokenize knows no messages, which /apply-template must render first.
	takesOnlyText bool
	// refusesGenerationFlag is set if add_generation_prompt fails a request to /tokenize.
	refusesGenerationFlag bool
	// showsChatPrompt is set if /tokenize returns the ids of a chat request's prompt, and /detokenize their text.
	showsChatPrompt bool
	// streamsIDs is set if its chat stream has token ids on request, and its completions route takes them back.
	streamsIDs bool
}

// kindOf returns the kind that events.Model.Engine names.
func kindOf(name string) *kind {
	if known, ok := kinds[name]; ok {
		return known
	}
	return unknownKind
}

// allLacks returns the features that it lacks, and the extra fields that it does not honour.
func (k *kind) allLacks() []events.Feature {
	lacks := slices.Clone(k.lacks)
	for name := range events.ExtraFields() {
		if !k.honours(name) {
			lacks = append(lacks, events.Feature(name))
		}
	}
	slices.Sort(lacks)
	return lacks
}

func (k *kind) honours(extra string) bool {
	_, renamed := k.renamedExtras[extra]
	_, structured := k.structuredExtras[extra]
	return k.extras == nil || renamed || structured || slices.Contains(k.extras, extra)
}
