package schedule

import "time"

// An Outcome is what the end of a run says about its engine. It stays inside the worker.
type Outcome struct {
	Kind OutcomeKind
	// RetryAfter is how long a busy engine has asked to be left alone, or zero if it has not said.
	RetryAfter time.Duration
	// Reason is a few words for the operator, such as "HTTP 500". It never has the engine's own, which may quote a prompt.
	Reason string
}

// An OutcomeKind is a way in which a run can end.
type OutcomeKind int

// The kinds of outcome.
const (
	// Inconclusive says nothing about the engine: the run was cancelled or paused, or its request was at fault.
	Inconclusive OutcomeKind = iota
	// Finished is a stream that reached its end.
	Finished
	// Failed is an error, a hang-up or a stall.
	Failed
	// SetUpFault is a wrong key, route or model name, which any request would meet.
	SetUpFault
	// TurnedAway is a request that the engine had no room for.
	TurnedAway
	// Unreachable is an engine that takes no connection, or is loading its model.
	Unreachable
)
