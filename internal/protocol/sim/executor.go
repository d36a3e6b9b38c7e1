package sim

import (
	"errors"
	"time"

	"respool/events"
	"respool/internal/protocol/uplink"
	"respool/internal/schedule"
	"respool/store"
)

// An executor does what package executor does, with scripted MCP servers.
type executor struct {
	*host
	// stopping is set once it is told to stop. From then on it begins no task.
	stopping bool
}

func startExecutor(e *episode) *executor {
	x := &executor{host: newHost(e, "executor")}
	x.take, x.showsPresence = x.startStep, true
	x.slots.Probed(0, []schedule.Model{{Model: events.Model{Name: schedule.ToolsModel}}}, e.settings.ExecutorSlots)
	e.afterIn(x.process, 0, x.report)
	return x
}

func (x *executor) startStep(assignment schedule.Assignment) {
	s := &toolStep{executor: x}
	s.run = x.open(assignment, s, nil)
	if s.run != nil {
		s.claim()
	}
}

// stop gives back the attempts that it has not begun, and lets the others' calls go on for a while.
func (x *executor) stop(drainTimeout time.Duration) {
	x.e.afterIn(x.process, 0, func() {
		x.stopping = true
		x.slots.Stop()
		for _, r := range x.runs {
			step := r.work.(*toolStep)
			if !step.begun {
				step.abort()
			}
			x.e.afterIn(x.process, drainTimeout, step.abort)
		}
	})
}

// A toolStep is an executor's run.
type toolStep struct {
	*run
	executor *executor
	// begun says that it has its tasks, and requests are those that it has yet to report.
	begun    bool
	requests []*toolRequest
}

func (s *toolStep) begin(grant uplink.Update) {
	if grant.Kind != uplink.GrantedWithoutPrompt {
		s.abort() // a grant with a prompt comes before the commit
		return
	}
	s.mayFreeze()
	s.readWork()
}

// mayFreeze aims at the moments that no fence guards, which a fault at a random time would rarely hit.
// The freeze is long enough to lose the attempt.
func (s *toolStep) mayFreeze() {
	e := s.e
	if !e.faulty || !e.chance(e.settings.StepFreezes) {
		return
	}
	lasts := e.settings.WorkerTimeout + 3*time.Second
	e.noteFault("an executor freezes just before its calls", s.executor.name)
	e.disturb(lasts)
	s.freezeFor(e.settings.WorkerTimeout, e.elapsed+lasts)
}

// freezeFor extends the freeze bit by bit, so that it ends at the worst time: while another executor does a later attempt.
func (s *toolStep) freezeFor(lasts, until time.Duration) {
	e, x := s.e, s.executor
	x.frozenUntil = max(x.frozenUntil, e.elapsed+lasts)
	e.after(lasts-1, func() { // just before the process would wake
		owner := s.response.owner
		isReplaced := owner != nil && owner.run != s.run && owner.run.job.Model == schedule.ToolsModel
		if !isReplaced && e.elapsed < until {
			s.freezeFor(50*time.Millisecond, until)
		}
	})
}

// readWork asks the store until it answers.
func (s *toolStep) readWork() {
	e, x := s.e, s.executor
	e.afterIn(x.process, e.around(e.settings.StoreDelay/2), func() {
		if s.closed {
			return
		}
		if !e.reachesStore(x.process) {
			e.afterIn(x.process, 250*time.Millisecond, s.readWork)
			return
		}
		work, err := e.store.ToolWork(background, s.job.ResponseID, s.job.Attempt)
		if errors.Is(err, store.ErrNotFound) {
			e.report.Activity["executors that found their attempt over"]++
			s.abort()
			return
		}
		tasks := must(work, err).Tasks
		e.checkTasks(s.run, tasks)
		s.mayFreeze()
		e.afterIn(x.process, e.around(e.settings.StoreDelay/2), func() { s.beginTasks(tasks) })
	})
}

func (s *toolStep) beginTasks(tasks []events.ToolTask) {
	x := s.executor
	if s.closed || x.stopping {
		s.abort()
		return
	}
	s.begun = true
	x.slots.Begin(s.e.now(), s.slot)
	x.slots.FirstOutput(s.slot)
	for _, task := range tasks {
		request := &toolRequest{step: s, item: task.Item, call: s.response.loop.callFor(task)}
		s.requests = append(s.requests, request)
		s.e.afterIn(x.process, s.e.around(s.e.settings.NetworkDelay), request.send)
	}
	s.closeIfReported()
}

func (s *toolStep) closeIfReported() {
	if len(s.requests) == 0 {
		s.close(events.CloseDone, schedule.Finished)
	}
}

func (s *toolStep) pause() { s.executor.slots.RefusePause(schedule.KeyOf(&s.job)) }

func (s *toolStep) abort() {
	if !s.begun {
		s.close(events.CloseReleased, schedule.Inconclusive)
	}
	for len(s.requests) > 0 {
		s.requests[0].cancel()
	}
}

func (s *toolStep) close(how string, outcome schedule.OutcomeKind) {
	if s.closed {
		return
	}
	s.closed = true
	s.executor.slots.End(s.e.now(), s.slot, schedule.Outcome{Kind: outcome})
	s.send(events.Delta{Kind: events.KindClose, Text: how})
	s.executor.report()
}
