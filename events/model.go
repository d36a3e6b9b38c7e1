package events

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Model is a name that workers serve, with what its engine cannot do.
type Model struct {
	Name string `json:"name"`
	// Source is the engine's own name for it, if Name is an alias.
	Source string `json:"source,omitzero"`
	// Engine is the kind of engine, as its /v1/models reports it.
	Engine string    `json:"engine"`
	Lacks  []Feature `json:"lacks,omitzero"`
	// Context is how many tokens a prompt and its answer may have, where the engine says.
	Context int `json:"context,omitzero"`
	// EnforcesSchema says that the engine is known to keep its answer to a JSON format. Otherwise the fold
	// checks the answer. It is not a Feature, because an engine is taken to have every feature that it does not lack.
	EnforcesSchema bool `json:"enforces_schema,omitzero"`
}

// SourceName is what the engine calls the model.
func (m Model) SourceName() string { return cmp.Or(m.Source, m.Name) }

// A Feature is something that a request can need and an engine can lack. An
// engine extra is a feature too, named after its field.
type Feature string

// The features.
const (
	FeatureTools             Feature = "tools"
	FeatureForcedCall        Feature = "forced_call"
	FeatureCallParser        Feature = "call_parser"
	FeatureImageURLs         Feature = "image_urls"
	FeatureImages            Feature = "images"
	FeatureFormat            Feature = "format"
	FeatureFormatWithTools   Feature = "format_with_tools"
	FeatureLogprobs          Feature = "logprobs"
	FeatureLogprobsWithTools Feature = "logprobs_with_tools"
	FeatureContinueAnswer    Feature = "continue_answer"
	FeatureContinueThought   Feature = "continue_thought"
)

// Has reports whether the model's engine is taken to honour the feature.
func (m Model) Has(feature Feature) bool { return !slices.Contains(m.Lacks, feature) }

// Refusal says why the model cannot honour the prompt, or is nil if it can.
func (m Model) Refusal(p *Prompt) *Problem {
	for _, need := range p.needs() {
		if need.applies && !m.Has(need.feature) {
			return Unsupported(need.param, fmt.Sprintf("The engine behind model %q cannot %s.", m.Name, need.action))
		}
	}
	return nil
}

// Needs returns the features that an engine must have to honour the prompt, sorted.
func (p *Prompt) Needs() []Feature {
	var features []Feature
	for _, need := range p.needs() {
		if need.applies {
			features = append(features, need.feature)
		}
	}
	slices.Sort(features)
	return features
}

// A need is a feature that a prompt may need. param and action word the refusal.
type need struct {
	applies       bool
	feature       Feature
	param, action string
}

func (p *Prompt) needs() []need {
	r := &p.Request
	tools := len(r.CallableTools()) > 0 || r.MCP != nil && r.ToolChoice.Mode != ChooseNone
	forced := r.ToolChoice.Mode == ChooseRequired
	inThought := p.Continue && p.Items[len(p.Items)-1].Type == Reasoning
	images := p.hasPart(func(part Part) bool { return part.Type == InputImage })
	imageURLs := p.hasPart(func(part Part) bool { return part.Type == InputImage && !strings.HasPrefix(part.ImageURL, "data:") })
	needs := []need{
		{tools, FeatureTools, "tools", "call tools: the model's chat template has no place for them"},
		{tools, FeatureCallParser, "tools", "call tools: start it with a tool call parser, or give respool --parser"},
		{forced, FeatureForcedCall, "tool_choice", "force a tool call"},
		{images, FeatureImages, "input", "read images"},
		{imageURLs, FeatureImageURLs, "input", "fetch an image; send the image itself, as a data: URL"},
		{r.Format.IsJSON(), FeatureFormat, "text.format", "constrain its answer to JSON"},
		{r.Format.IsJSON() && tools && !forced, FeatureFormatWithTools, "text.format", "call tools while its answer is constrained to JSON"},
		{r.Logprobs, FeatureLogprobs, "top_logprobs", "stream logprobs"},
		{r.Logprobs && tools, FeatureLogprobsWithTools, "top_logprobs", "stream logprobs when tools are offered"},
		{p.Continue, FeatureContinueAnswer, "input", "continue an unfinished answer; add a user message to start a new turn"},
		{inThought, FeatureContinueThought, "input", "continue an unfinished thought; add a user message to start a new turn"},
	}
	for _, name := range slices.Sorted(maps.Keys(r.Extras)) {
		needs = append(needs, need{true, Feature(name), name, "honour " + name})
	}
	return needs
}

func (p *Prompt) hasPart(matches func(Part) bool) bool {
	return slices.ContainsFunc(p.Items, func(item Item) bool { return slices.ContainsFunc(item.Parts(), matches) })
}

// Brief returns the model as a response's log stores it: without Context, and
// with only the two features of Lacks that say whether a retry can continue its text.
func (m Model) Brief() Model {
	m.Lacks = slices.DeleteFunc(slices.Clone(m.Lacks), func(f Feature) bool {
		return f != FeatureContinueAnswer && f != FeatureContinueThought
	})
	m.Context = 0
	return m
}
