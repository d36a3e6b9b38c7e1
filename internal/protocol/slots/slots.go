// Package slots is the worker's side of the dispatcher, as a state machine. It
// knows a worker's engines and runs, judges the engines' health, and builds the
// reports. It does none of the I/O.
//
// The caller's duties are:
//
//  1. Pass the result of each probe to Probed or ProbeFailed.
//  2. Pass each assignment to Assign, and execute the run if there is one.
//  3. For each run, call Begin before its request, FirstOutput when it has one, and End in any case.
//  4. After any of these, and at WakeAt, call NextReport and send the report if there is one.
//
// A State is not safe for concurrent use.
package slots

import (
	"reflect"
	"slices"
	"strconv"
	"time"

	"respool/events"
	"respool/internal/schedule"
)

// A State is one worker's engines and runs.
type State struct {
	worker   string
	engines  []*engine
	runs     map[schedule.Key]*Run
	stopping bool
	reports  reports
}

// A Meter counts a run's tokens, for schedule.Run. It is read only when a report is built.
type Meter interface {
	Tokens() (output int, prompt *int)
}

// A Run is an attempt that has been given a slot.
type Run struct {
	schedule.Assignment
	// Model is what the engine served under the job's name when the run was assigned.
	Model    events.Model
	EngineID string

	meter Meter
	stage schedule.Stage
	// engineWasProven, isTrial and breakRoundsBefore describe the engine when the run was assigned.
	engineWasProven, isTrial bool
	breakRoundsBefore        int
	// request is nil until Begin has allowed one.
	request *request
	// hasNews says that the run is listed for the next report.
	hasNews     bool
	cannotPause bool
	brokeOff    bool
}

// New returns the state of a worker whose engines have yet to be probed. Reserved is schedule.Engine's.
func New(worker string, engines, reserved int) *State {
	s := &State{worker: worker, runs: map[schedule.Key]*Run{}}
	for i := range engines {
		s.engines = append(s.engines, &engine{id: worker + "#" + strconv.Itoa(i), reserved: reserved, down: true})
	}
	return s
}

// Probed takes what an engine says that it serves.
func (s *State) Probed(index int, models []schedule.Model, slots int) {
	e := s.engines[index]
	if !reflect.DeepEqual(models, e.models) {
		s.reports.fullIsDue = true
	}
	if e.failsProbes {
		// The engine has probably been started again, so its earlier failures say nothing about it.
		e.health = health{}
	}
	e.models, e.offered = models, slots
	e.down, e.failsProbes = false, false
}

// ProbeFailed marks an engine down, for a reason like schedule.Outcome's.
func (s *State) ProbeFailed(index int, reason string) {
	e := s.engines[index]
	e.markDown(reason)
	e.failsProbes = true
}

// Stop marks every engine down for good. The runs go on, and are still reported.
func (s *State) Stop() { s.stopping = true }

// Assign returns the run to execute. It returns nil if the worker already runs
// that attempt, or if it declines it, which the next report then says.
func (s *State) Assign(now time.Time, assignment schedule.Assignment, meter Meter) *Run {
	key := schedule.KeyOf(&assignment.Job)
	if s.Has(key) {
		return nil
	}
	run := s.accept(now, assignment, meter)
	if run == nil {
		declined := &Run{Assignment: assignment, stage: schedule.Declined}
		if !s.hasEngine(assignment.Engine) {
			declined.Engine = 0 // a report names only engines that it lists
		}
		s.reports.add(declined)
		s.reports.fullIsDue = true
	}
	return run
}

// Has reports whether an attempt takes one of the worker's slots.
func (s *State) Has(key schedule.Key) bool { return s.runs[key] != nil }

// RoomToPull returns how many jobs an engine may take from the job stream, where no dispatcher keeps the reserved slots free.
func (s *State) RoomToPull(now time.Time, index int, background bool) int {
	e := s.engines[index]
	status := s.Status(now, index)
	room := status.Slots - e.running
	if background {
		room = min(room, max(status.Slots-e.reserved, 1)-e.background)
	}
	return max(room, 0)
}

// Pulled returns the run for a job from the job stream, or nil if there is no room for it or the worker already runs it.
func (s *State) Pulled(now time.Time, index int, job events.Job, meter Meter) *Run {
	if s.Has(schedule.KeyOf(&job)) || s.RoomToPull(now, index, job.Background) == 0 {
		return nil
	}
	run := s.accept(now, schedule.Assignment{Job: job, Engine: index}, meter)
	if run != nil {
		s.reports.isDue = true // the dispatcher does not know that the slot is taken
	}
	return run
}

func (s *State) hasEngine(index int) bool { return index >= 0 && index < len(s.engines) }

func (s *State) accept(now time.Time, assignment schedule.Assignment, meter Meter) *Run {
	if !s.hasEngine(assignment.Engine) {
		return nil
	}
	e := s.engines[assignment.Engine]
	status := s.Status(now, assignment.Engine)
	model := slices.IndexFunc(e.models, func(m schedule.Model) bool { return m.Name == assignment.Job.Model })
	if model < 0 || e.running >= status.Slots {
		return nil
	}
	run := &Run{
		Assignment: assignment, Model: e.models[model].Model, EngineID: e.id, meter: meter, stage: schedule.Starting,
		engineWasProven: e.health.proven, isTrial: status.Health == schedule.OnTrial, breakRoundsBefore: e.health.breakRounds,
	}
	s.runs[schedule.KeyOf(&run.Job)] = run
	e.running++
	if run.Job.Background {
		e.background++
	}
	s.reports.add(run)
	return run
}

// Begin reports whether a run may send its request. If not, the engine has become busy
// since the assignment, and the caller ends the run with the outcome schedule.TurnedAway.
func (s *State) Begin(now time.Time, run *Run) bool {
	run.request = s.engines[run.Engine].capacity.admit(now)
	return run.request != nil
}

// FirstOutput notes that a run has added output. The caller calls it once at most.
func (s *State) FirstOutput(run *Run) {
	e := s.engines[run.Engine]
	run.stage = schedule.Generating
	e.generating++
	e.health.noteOutput()
	e.capacity.noteServed(run.request, e.offered)
	s.reports.add(run)
	if run.Job.Attempt > 1 {
		s.reports.isDue = true // other retries may be waiting for this one to prove harmless
	}
}

// RefusePause notes that a run cannot go on from where it is. It ignores one that has ended.
func (s *State) RefusePause(key schedule.Key) {
	if run := s.runs[key]; run != nil {
		run.cannotPause = true
		s.reports.add(run)
		s.reports.isDue = true
	}
}

// End frees a run's slot, and returns whose fault its outcome is.
func (s *State) End(now time.Time, run *Run, outcome schedule.Outcome) Blame {
	e := s.engines[run.Engine]
	blame := run.blame(outcome)
	e.noteOutcome(now, run, outcome)

	delete(s.runs, schedule.KeyOf(&run.Job))
	e.running--
	if run.Job.Background {
		e.background--
	}
	if run.stage == schedule.Generating {
		e.generating--
		run.brokeOff = outcome.Kind == schedule.Failed
	}
	run.stage = schedule.Ended
	s.reports.add(run)
	s.reports.isDue = true
	return blame
}
