package schedule

import (
	"time"

	"respool/events"
)

// ReportEvery is how often a worker sends a full report.
const ReportEvery = 400 * time.Millisecond

// A Report tells the dispatcher of a worker's engines and runs. A worker sends
// a full one every ReportEvery, and one with the changes as soon as a run ends,
// an order is declined, an engine changes, or a further attempt has its first output.
type Report struct {
	Worker string `json:"worker"`
	// Number rises with each report, so that a late one can be told from the latest.
	Number uint64 `json:"number"`
	// Full says that Runs has every run that takes a slot, and that the engines have their models.
	Full bool `json:"full,omitzero"`
	// More says that further messages with the same number follow. Only the last of them can be Full.
	More bool `json:"more,omitzero"`
	// Engines has all of the worker's, in an order that never changes.
	Engines []Engine `json:"engines"`
	// Runs has at least those whose stage has changed since the last report.
	Runs []Run `json:"runs,omitzero"`
}

// runsPerMessage is about 300 KB of them.
const runsPerMessage = 2000

// Messages splits a report that has too many runs for one message.
func (r *Report) Messages() []*Report {
	var messages []*Report
	last := *r
	for len(last.Runs) > runsPerMessage {
		part := &Report{Worker: r.Worker, Number: r.Number, More: true, Engines: r.Engines, Runs: last.Runs[:runsPerMessage]}
		messages = append(messages, part)
		last.Runs = last.Runs[runsPerMessage:]
	}
	return append(messages, &last)
}

// An Engine is the state of one engine of a worker.
type Engine struct {
	// ID is unique in the fleet. The start of each run names it too.
	ID     string `json:"id"`
	Health Health `json:"health"`
	// Proven says that the latest run to have an outcome gave output, and did not fail.
	Proven bool `json:"proven,omitzero"`
	// Slots is how many runs it may have at once just now, those that it has included.
	Slots int `json:"slots"`
	// Reserved is how many of those the classes Background and Flex must leave free. They can always use one.
	Reserved int `json:"reserved,omitzero"`
	// Models is set in a full report. An engine that is down has those that it last had.
	Models []Model `json:"models,omitzero"`
}

// A Model is one that an engine serves.
type Model struct {
	events.Model
	// Format is the raw format in which the worker asks for its text, or empty if the engine parses it.
	Format string `json:"format,omitzero"`
}

// Health says whether an engine is to get work.
type Health string

// The states of an engine.
const (
	// Up takes work.
	Up Health = "up"
	// Busy has turned a request away, and has no slots until its pause is over.
	Busy Health = "busy"
	// Out has failed several responses in a row. It has room for one more run, but only for work that no other engine can do.
	Out Health = "out"
	// OnTrial was out, and has room for one more run, which shows whether it has recovered.
	OnTrial Health = "on_trial"
	// Down fails its probes, or belongs to a worker that is stopping. It has no slots.
	Down Health = "down"
)

// A Key names one attempt of a response.
type Key struct {
	ResponseID string `json:"response_id"`
	Attempt    int    `json:"attempt"`
}

// KeyOf returns the key of a job.
func KeyOf(job *events.Job) Key { return Key{ResponseID: job.ResponseID, Attempt: job.Attempt} }

// A Run is the state of one attempt on one engine.
type Run struct {
	Key
	// Engine is an index into the report's Engines.
	Engine int   `json:"engine"`
	Stage  Stage `json:"stage"`
	// OutputTokens counts what this run has added. It is the number of deltas, unless the engine has reported more.
	OutputTokens int `json:"output_tokens,omitzero"`
	// PromptTokens is how many the engine read that were not in its cache. It is nil until the engine has said.
	PromptTokens *int `json:"prompt_tokens,omitzero"`
	// CannotPause answers a pause, in the first report after it: the run could not go on from where it is.
	CannotPause bool `json:"cannot_pause,omitzero"`
	// BrokeOff says that it has ended with a failure after some output, so a further attempt is about to be asked for.
	BrokeOff bool `json:"broke_off,omitzero"`
}

// A Stage is how far a run has come.
type Stage string

// The stages.
const (
	// Starting has a slot, and has added no output yet.
	Starting Stage = "starting"
	// Generating has added output.
	Generating Stage = "generating"
	// Ended has freed its slot, for whatever reason.
	Ended Stage = "ended"
	// Declined is an assignment for which the engine had no slot or no model. The report that says so is a full one.
	Declined Stage = "declined"
)

// Orders are what the dispatcher sends to one worker. They may be lost or repeated.
type Orders struct {
	Assign []Assignment `json:"assign,omitzero"`
	// Pause asks for these runs to be handed back, each only if it can go on from where it is.
	Pause []Key `json:"pause,omitzero"`
}

// An Assignment gives a job a slot.
type Assignment struct {
	Job events.Job `json:"job"`
	// Engine is an index into the worker's engines.
	Engine int `json:"engine"`
	// InPool says that the fleet has, or may have, other engines that could serve the job, whatever their health.
	InPool bool `json:"in_pool,omitzero"`
	// HasAlternative says that one of those is worth trying, so a failure that looks like this engine's
	// own is not to be charged to the response. It is unset once the job has no better engine left to try.
	HasAlternative bool `json:"has_alternative,omitzero"`
}
