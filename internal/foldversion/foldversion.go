// Package foldversion lists the versions of the fold, and what sets each apart.
//
// A response is folded, for good, by the version that accepted it: a projector
// that takes it over, and the audit, must get the stored events back byte for
// byte. So a change to what the fold makes of the same deltas is a new version,
// with a named switch in Rules that the older versions leave off.
package foldversion

import (
	"errors"
	"fmt"

	"respool/internal/eventjson"
)

const (
	// First is the version of the first release.
	First = 1
	// LastReleased is the newest version that users may have stored. It and all before it never change.
	LastReleased = 1
	// Newest is the newest version that this build has.
	Newest = 2
)

// Rules are the switches and numbers of one version. Code asks for a switch by
// its name, and never compares version numbers.
type Rules struct {
	// JSON is which fields the events have.
	JSON eventjson.Layout
	// RawFormats are the formats of package rawformat that the version parses. Any other fails the response.
	RawFormats []string
	// RepairsRawText reads what models write in place of their format's own syntax. See Repair in rawformat.Options.
	RepairsRawText bool
	// WaitsForLoneCloser buffers raw text that may be a thought which the prompt opened, until a closing marker shows that it is.
	WaitsForLoneCloser bool

	// ContinuesAnyOutput gives a further attempt a transcript, so that it can go on in a thought, a call or JSON.
	ContinuesAnyOutput bool
	// TakesPromptCount uses a worker's count of the prompt where the engine's stream reports no usage.
	TakesPromptCount bool

	// KnowsMoreFinishReasons takes reasons such as model_length for the cut, the filter or the fault that they mean.
	KnowsMoreFinishReasons bool
	// DistrustsCallsAtBudget takes a spent budget for a cut if the engine parsed calls, whatever its finish reason.
	DistrustsCallsAtBudget bool
	// EnforcesBudget ends a response whose engine goes on well past max_output_tokens.
	EnforcesBudget bool
	// EnforcesToolChoice drops a call that tool_choice forbids, and fails a response that has no other call.
	EnforcesToolChoice bool
	// RequiresObjectArguments fails a response with a call whose arguments are JSON, but not an object.
	RequiresObjectArguments bool
	// ChecksSchemas fails a response whose answer breaks its JSON format, or whose call breaks a strict tool's schema.
	ChecksSchemas bool
	// DropsRepeatedArguments drops a placeholder before a call's arguments, and any part of them that is sent again.
	DropsRepeatedArguments bool
	// AvoidsEarlierCallIDs replaces a call id that is in Request.EarlierCallIDs.
	AvoidsEarlierCallIDs bool
	// WithholdsCalls honours Request.WholeCalls.
	WithholdsCalls bool
	// NamesServiceTier repeats Request.ServiceTier in the response, which otherwise names the default tier.
	NamesServiceTier bool
	// WarmsUp honours Request.WarmUp.
	WarmsUp bool
	// TakesSteps honours Request.MCP and Request.Compaction.
	TakesSteps bool
	// EndsEarly lets a client steer or interrupt a response.
	EndsEarly bool
	// EstimatesReasoningTokens counts the thoughts in the usage if the engine did not.
	EstimatesReasoningTokens bool
	// AppliesStopSequences ends the answer at the first of the request's stop sequences.
	AppliesStopSequences bool
	// MaxDeltasAfterStop is how many more deltas of output the response then waits for the engine's usage.
	MaxDeltasAfterStop int

	// A response fails when its output passes one of these limits. A projector
	// keeps a running response in memory, and an engine may never stop.
	MaxOutputBytes int
	MaxDeltas      int
	MaxItems       int
	MaxCalls       int

	// A response fails at this many interruptions in all. Zero means no limit.
	MaxInterruptions int
	// It also fails at this many interruptions in a row that made no progress.
	MaxAttemptsWithoutProgress int
	// It fails already at this many, if each broke the connection. Zero means no such limit.
	MaxCrashesWithoutProgress int
	// Attempts that lost their worker with no progress are counted apart, up to this many. Zero means that they count as any other.
	MaxLostWorkers int
	// MeasuresProgressByTranscript takes for progress whatever the next attempt need not generate, and not only new events.
	MeasuresProgressByTranscript bool
	// ReportsAttempts says, in the message of a response that has run out of attempts, how many it had.
	ReportsAttempts bool
}

// versions has the rules of each version from First to Newest.
var versions = map[int]*Rules{
	1: version1(),
	2: version2(),
}

// A later version's function calls the one before it, and changes the switches that differ.
func version1() *Rules {
	return &Rules{
		RawFormats:                 rawFormats1,
		MaxOutputBytes:             32 << 20,
		MaxDeltas:                  1_000_000,
		MaxItems:                   4096,
		MaxCalls:                   1024,
		MaxInterruptions:           8,
		MaxAttemptsWithoutProgress: 4,
	}
}

func version2() *Rules {
	rules := version1()
	rules.RawFormats = rawFormats2
	rules.RepairsRawText = true
	rules.WaitsForLoneCloser = true
	rules.ContinuesAnyOutput = true
	rules.TakesPromptCount = true
	rules.JSON.ToolSearch = true
	rules.KnowsMoreFinishReasons = true
	rules.DistrustsCallsAtBudget = true
	rules.EnforcesBudget = true
	rules.EnforcesToolChoice = true
	rules.RequiresObjectArguments = true
	rules.ChecksSchemas = true
	rules.DropsRepeatedArguments = true
	rules.AvoidsEarlierCallIDs = true
	rules.WithholdsCalls = true
	rules.NamesServiceTier = true
	rules.WarmsUp = true
	rules.EndsEarly = true
	rules.TakesSteps = true
	rules.EstimatesReasoningTokens = true
	rules.AppliesStopSequences = true
	rules.MaxDeltasAfterStop = 64
	rules.MaxInterruptions = 0
	rules.MaxCrashesWithoutProgress = 3
	rules.MaxLostWorkers = 10
	rules.MeasuresProgressByTranscript = true
	rules.ReportsAttempts = true
	return rules
}

// ErrUnknown is for a version that only a later release has.
var ErrUnknown = errors.New("unknown to this release of respool")

// RulesOf returns a version's rules, which the caller must not change. Zero
// means First: the first release folded a response whose version was left unset.
func RulesOf(version int) (*Rules, error) {
	if version == 0 {
		version = First
	}
	rules, known := versions[version]
	if !known {
		return nil, fmt.Errorf("fold version %d is %w", version, ErrUnknown)
	}
	return rules, nil
}
