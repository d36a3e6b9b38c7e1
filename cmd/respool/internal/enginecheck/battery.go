// Package enginecheck runs a battery of checks against a real engine and model, and reports what holds.
// It drives the worker's client of engines and the newest fold in one process, so it needs no Postgres or NATS.
package enginecheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"respool/events"
	"respool/gpu"
	"respool/internal/enginerelay"
)

// Config says what to check, and for how long.
type Config struct {
	URL, Key string
	// Model may be empty if the engine serves only one.
	Model string
	// Parser is a raw format, or empty if the engine parses.
	Parser string
	// Only names the checks, or groups of them, to run. Empty means all.
	Only []string
	// MaxCuts is the most budgets or breaks that one check tries.
	MaxCuts int
	// MaxTokens is the budget of a reply that is meant to end by itself.
	MaxTokens int
	// TimeLimit is for the whole battery, and EngineTimeout for the engine's silence during one generation.
	TimeLimit, EngineTimeout time.Duration
	// FoldVersion is the version of the fold that makes the responses.
	FoldVersion int
}

// A check's name is its group, a slash, and its own name.
type check struct {
	name string
	run  func(*battery, context.Context) Result
}

// checks has the quick ones first, so that a time limit leaves out as few as possible.
var checks = []check{
	{"flags/tool-parser", (*battery).checkToolParser},
	{"flags/reasoning-parser", (*battery).checkReasoningParser},
	{"flags/cached-tokens", (*battery).checkCachedTokens},
	{"cache/tenants", (*battery).checkTenantsApart},
	{"usage/reported", (*battery).checkUsage},
	{"usage/counted", (*battery).checkCount},
	{"stop/sequence", (*battery).checkStopSequence},
	{"json/schema", (*battery).checkSchema},
	{"json/object", (*battery).checkObject},
	{"json/with-tools", (*battery).checkSchemaWithTools},
	{"calls/auto", (*battery).checkAutoCall},
	{"calls/forced", (*battery).checkForcedCall},
	{"calls/named", (*battery).checkNamedCall},
	{"calls/cut", (*battery).checkCutCall},
	{"endings/answer", (*battery).checkCutAnswer},
	{"endings/json", (*battery).checkCutJSON},
	{"endings/large-budget", (*battery).checkLargeBudget},
	{"endings/long-prompt", (*battery).checkLongPrompt},
	{"continuation/answer", (*battery).checkContinuedAnswer},
	{"continuation/thought", (*battery).checkContinuedThought},
	{"continuation/call", (*battery).checkContinuedCall},
	{"continuation/json", (*battery).checkContinuedJSON},
	{"continuation/long", (*battery).checkContinuedLongAnswer},
}

// A battery is the state that the checks share. They run one at a time.
type battery struct {
	// sharesCache says that the engine takes no salt for its prompt cache.
	sharesCache bool

	config Config
	// engine is reached through relay.
	engine *gpu.Engine
	relay  *enginerelay.Relay
	model  events.Model
	// effort is the reasoning effort of the checks that are not about thoughts.
	effort string
	// replies has the unbroken replies that several checks look at, by their encoded prompts.
	replies map[string]*reply
}

// Run runs the battery, and prints each result as it comes. It returns ErrFalseClaims if any check failed.
func Run(ctx context.Context, config Config, out *Output) error {
	selected, err := selectChecks(config.Only)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, config.TimeLimit)
	defer cancel()
	b, subject, err := connect(limited, config)
	if err != nil {
		return err
	}
	defer b.relay.Close()
	if err := b.firstReply(limited); err != nil {
		return err
	}

	out.begin(subject)
	for _, c := range selected {
		result := b.runCheck(limited, c)
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
		out.add(result)
	}
	return out.end()
}

func (b *battery) runCheck(ctx context.Context, c check) Result {
	var result Result
	if ctx.Err() == nil {
		result = c.run(b, ctx)
	}
	// A failure that was seen before the time ran out stands.
	if ctx.Err() != nil && result.Outcome != Fails {
		result = untested("--time-limit %s ran out", b.config.TimeLimit)
	}
	result.Check = c.name
	return result
}

// Groups returns the names of the groups of checks, in the order in which they run.
func Groups() []string {
	var groups []string
	for _, c := range checks {
		groups = append(groups, c.group())
	}
	return slices.Compact(groups)
}

func (c check) group() string {
	group, _, _ := strings.Cut(c.name, "/")
	return group
}

func (c check) isNamed(name string) bool { return name == c.name || name == c.group() }

func selectChecks(only []string) ([]check, error) {
	for _, name := range only {
		if !slices.ContainsFunc(checks, func(c check) bool { return c.isNamed(name) }) {
			return nil, fmt.Errorf("--only %q: name a group (%s), or one check such as calls/forced", name, strings.Join(Groups(), ", "))
		}
	}
	isLeftOut := func(c check) bool { return len(only) > 0 && !slices.ContainsFunc(only, c.isNamed) }
	return slices.DeleteFunc(slices.Clone(checks), isLeftOut), nil
}

// firstReply makes sure that the engine generates at all. If the model thinks at length,
// it switches thinking off, so that the checks of calls and JSON get to them soon.
func (b *battery) firstReply(ctx context.Context) error {
	first := b.respond(ctx, withBudget(b.question(), shortOutput))
	switch {
	case ctx.Err() != nil:
		return errors.New("the engine had not answered one short question when the time was up")
	case first.problem != "":
		return fmt.Errorf("the engine cannot answer a plain question: %q", first.problem)
	case first.status == events.Incomplete && first.has(events.Reasoning):
		b.effort = events.NoReasoning
	}
	return nil
}
