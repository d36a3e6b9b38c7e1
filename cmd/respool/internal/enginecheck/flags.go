package enginecheck

import (
	"context"
	"strings"

	"respool/events"
)

// serverFlags is what to start one kind of engine with. An empty field means that no such flag is known.
type serverFlags struct{ toolParser, reasoningParser, cachedTokens string }

const (
	vLLMToolParser       = "--enable-auto-tool-choice --tool-call-parser NAME"
	namedReasoningParser = "--reasoning-parser NAME"
)

// flagsByEngine is keyed by events.Model.Engine.
var flagsByEngine = map[string]serverFlags{
	"llamacpp": {toolParser: "--jinja", reasoningParser: "--jinja --reasoning-format deepseek", cachedTokens: "--cache-prompt"},
	"vllm":     {toolParser: vLLMToolParser, reasoningParser: namedReasoningParser, cachedTokens: "--enable-prompt-tokens-details"},
	"sglang":   {toolParser: "--tool-call-parser NAME", reasoningParser: namedReasoningParser, cachedTokens: "--enable-cache-report"},
	"vllm-mlx": {toolParser: vLLMToolParser, reasoningParser: namedReasoningParser},
}

// The markers that show in an answer when nothing has parsed the model's text.
var (
	callMarkers = []string{
		"<tool_call>", "<|tool_call", "[TOOL_CALLS]", "<|python_tag|>", "<function=", "to=functions.", "tool▁call", "｜DSML｜",
		"<minimax:tool_call>", `"name": "` + tideTool + `"`, `"name":"` + tideTool + `"`,
	}
	thoughtMarkers = []string{"<think>", "</think>", "[THINK]", "<|channel>thought", "<|channel|>analysis"}
)

func (b *battery) checkToolParser(ctx context.Context) Result {
	r := b.respondOnce(ctx, b.toolQuestion())
	advice := b.parserAdvice(flagsByEngine[b.model.Engine].toolParser)
	marker, unparsed := firstMarker(r.answer(), callMarkers)
	switch {
	case r.has(events.FunctionCall):
		return holds("calls are parsed")
	case unparsed:
		return limited("a call comes as text, with %s; %s", quote(marker), advice)
	case strings.Contains(r.problem, "--tool-call-parser") || !b.model.Has(events.FeatureCallParser):
		return limited("the engine refuses tools; %s", advice)
	}
	return b.whyNoCall(ctx)
}

func (b *battery) checkReasoningParser(ctx context.Context) Result {
	_, r := b.promptThatThinks(ctx)
	if result, ok := r.unanswered(); ok {
		return result
	}
	if r.has(events.Reasoning) {
		return holds("thoughts are parsed")
	}
	// If the template opens the thought, only its closing marker shows, and that may take the whole budget.
	for _, text := range []string{r.answer(), b.respondOnce(ctx, b.question()).answer()} {
		if marker, found := firstMarker(text, thoughtMarkers); found {
			return limited("a thought comes as text, with %s; %s", quote(marker), b.parserAdvice(flagsByEngine[b.model.Engine].reasoningParser))
		}
	}
	return untested("the model did not think")
}

// promptThatThinks returns a prompt and its reply. That has a thought if the model thinks by default, or when it is asked to.
func (b *battery) promptThatThinks(ctx context.Context) (events.Prompt, *reply) {
	byDefault, asked := b.thoughtQuestion(""), b.thoughtQuestion("medium")
	if !b.respondOnce(ctx, byDefault).has(events.Reasoning) && b.respondOnce(ctx, asked).has(events.Reasoning) {
		return asked, b.respondOnce(ctx, asked)
	}
	return byDefault, b.respondOnce(ctx, byDefault)
}

func (b *battery) parserAdvice(flags string) string {
	switch {
	case b.config.Parser != "":
		return "--parser " + b.config.Parser + " may not be this model's format"
	case flags == "":
		return "give respool --parser FORMAT"
	}
	return "start the engine with " + flags + ", or give respool --parser FORMAT"
}

func firstMarker(text string, markers []string) (string, bool) {
	for _, marker := range markers {
		if strings.Contains(text, marker) {
			return marker, true
		}
	}
	return "", false
}

// checkCachedTokens sends one prompt twice.
func (b *battery) checkCachedTokens(ctx context.Context) Result {
	prompt := b.cacheablePrompt()
	b.respond(ctx, prompt)
	r := b.respond(ctx, prompt)
	if result, ok := r.unanswered(); ok {
		return result
	}
	cached, flags := r.usage.InputDetails.CachedTokens, flagsByEngine[b.model.Engine].cachedTokens
	switch {
	case cached > 0:
		return holds("%d of %d tokens are reported as cached when a prompt is repeated", cached, r.usage.InputTokens)
	case flags == "":
		return limited("cached_tokens is 0 for a repeated prompt, and no flag of this engine is known to change that")
	}
	return limited("cached_tokens is 0 for a repeated prompt; start the engine with %s", flags)
}
