package sim

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"respool/internal/protocol/memstore"
)

const (
	// longestFault is the longest that a fault lasts, and that a message or a query is late.
	longestFault = 25 * time.Second
	// recoveryLimit is how long after the faults have stopped everything must have ended.
	// It allows the smallest fleet to work off a whole episode's queue.
	recoveryLimit = 15 * time.Minute
	// calmShare is the part of an episode's responses, as 1 in this many, that come after the fleet has recovered.
	calmShare = 25
)

// background is the context of the model's methods, which never wait.
var background = context.Background()

// An episode is one fleet, from its start to the check of its last response.
type episode struct {
	clock
	dice
	settings settings

	store      *memstore.Store
	api        *api
	projectors []*projector
	workers    []*worker
	executors  []*executor
	// started counts the processes so far, to name them.
	started int

	// faulty is set while faults are being injected.
	faulty bool
	// disturbedUntil is when the last of the faults so far is over. An engine that is sick or busy, or a stream that breaks, does not count.
	disturbedUntil time.Duration
	// storeDownUntil is when an outage of Postgres ends.
	storeDownUntil time.Duration

	responses int
	ledger    *ledger
	report    *Report
	history   hash.Hash
	trace     io.Writer
	// violation is the first broken promise, which ends the episode.
	violation error
}

func newEpisode(seed uint64, number, responses int, trace io.Writer) *episode {
	e := &episode{
		dice:      dice{rand.New(rand.NewPCG(seed, uint64(number)))},
		responses: responses, report: newReport(), history: sha256.New(), trace: trace,
	}
	e.settings = drawSettings(e.dice)
	e.record("episode %d of seed %d: %+v", number, seed, e.settings)
	e.store = memstore.New(e.now)
	e.ledger = newLedger(e)
	e.api = newAPI(e)
	for range e.settings.Projectors {
		e.projectors = append(e.projectors, startProjector(e, currentRelease))
	}
	for place := range e.settings.Workers {
		e.workers = append(e.workers, startWorker(e, place))
	}
	for range e.settings.Executors {
		e.executors = append(e.executors, startExecutor(e))
	}
	return e
}

func (e *episode) run() (report *Report, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			report, err = nil, fmt.Errorf("panic at %s: %v", e.elapsed, cause)
		}
	}()
	calm := e.responses / calmShare
	e.runWithFaults(e.responses - calm)
	e.awaitRecovery()
	e.runCalmly(calm)
	for _, r := range e.ledger.inOrder {
		e.check(r)
	}
	e.report.VirtualTime, e.report.Digest = e.elapsed, e.history.Sum(nil)
	return e.report, e.violation
}

// runWithFaults injects faults until the responses have arrived and ended, or for a minute more than they take to arrive.
func (e *episode) runWithFaults(responses int) {
	e.faulty = true
	e.scheduleEngineFault()
	if !e.settings.OnlyEnginesFail {
		e.scheduleFault(faults, e.settings.FaultGap)
		e.scheduleFault(executorFaults, 3*e.settings.FaultGap)
	}
	e.api.expect(responses)
	e.runUntil(func() bool { return e.api.toArrive == 0 })
	giveUpAt := e.elapsed + time.Minute
	e.runUntil(func() bool { return e.ledger.unfinished == 0 || e.elapsed >= giveUpAt })
	e.faulty = false
	e.record("the faults stop")
}

// awaitRecovery lets the last faults run out, and the fleet take its leases again.
func (e *episode) awaitRecovery() {
	settledAt := e.elapsed + longestFault + 3*max(e.settings.Lease, e.settings.WorkerTimeout)
	e.runUntil(func() bool { return e.elapsed >= settledAt })
	e.awaitRest()
}

// runCalmly shows that the fleet is as good as new: no fault can excuse what becomes of these responses.
// Nor can the hiccups that go on meanwhile.
func (e *episode) runCalmly(responses int) {
	e.scheduleHiccup()
	e.api.expect(responses)
	e.runUntil(func() bool { return e.api.toArrive == 0 })
	e.awaitRest()
}

// awaitRest waits until every response has ended, and no process has any of them in memory.
func (e *episode) awaitRest() {
	deadline := e.elapsed + recoveryLimit
	atRest := func() bool {
		return e.ledger.unfinished == 0 &&
			!slices.ContainsFunc(e.hosts(), (*host).hasRuns) &&
			!slices.ContainsFunc(e.projectors, (*projector).hasResponses)
	}
	e.runUntil(func() bool { return atRest() || e.elapsed >= deadline })
	if atRest() {
		return
	}
	for _, r := range e.ledger.inOrder {
		if !r.ended {
			e.fail(errStuck, "%s has not ended, %s after the faults stopped", r.id, recoveryLimit)
		}
	}
	e.fail(errStuck, "every response has ended, but a process still has one in memory")
}

func (e *episode) runUntil(done func() bool) {
	for e.violation == nil && !done() {
		e.step()
	}
}

// record adds a line to the history, of which the digest is taken.
func (e *episode) record(format string, args ...any) {
	line := fmt.Appendf(nil, "%14s  ", e.elapsed)
	line = append(fmt.Appendf(line, format, args...), '\n')
	e.history.Write(line)
	if e.trace != nil {
		_, _ = e.trace.Write(line) // a trace that cannot be shown changes nothing
	}
}

// fail notes a broken promise, unless an earlier one has ended the episode.
func (e *episode) fail(promise error, format string, args ...any) {
	if e.violation == nil {
		e.violation = fmt.Errorf("at %s: %w: %s", e.elapsed, promise, fmt.Sprintf(format, args...))
	}
}
