package executor

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"respool/events"
	"respool/internal/executor/mcpclient"
	"respool/internal/protocol/slots"
	"respool/internal/protocol/uplink"
	"respool/internal/runhost"
	"respool/internal/schedule"
	"respool/internal/tracing"
	"respool/internal/wait"
	"respool/store"
)

// queryTimeout bounds one try to read a step's tasks.
const queryTimeout = 5 * time.Second

// A step is one run of an executor.
type step struct {
	executor *Executor
	slot     *slots.Run
	run      *runhost.Run
	// leaving counts the tasks that have yet to close their sessions, which they do after their reports.
	leaving sync.WaitGroup
	// sending is locked while a task reports. A run whose backlog was full wakes only one sender.
	sending sync.Mutex
}

// execute returns when the projector has all of the run.
func (e *Executor) execute(running context.Context, slot *slots.Run) {
	s := &step{executor: e, slot: slot, run: e.host.Open(slot.Job)}
	ctx, cancel := endingWithEither(running, s.run.Stopped)
	defer cancel()

	s.run.Send(events.Delta{Kind: events.KindStart, Start: &events.Start{
		Attempt: slot.Job.Attempt, Run: s.run.ID, Worker: e.config.Name, ShowsPresence: true, EngineID: slot.EngineID,
		Model: slot.Model.Brief(), IsExecutor: true,
	}})
	closed, outcome := events.CloseReleased, schedule.Outcome{}
	work, err := s.awaitWork(ctx)
	switch {
	case err == nil:
		s.doAll(tracing.Under(ctx, work.Trace), work)
		closed, outcome = events.CloseDone, schedule.Outcome{Kind: schedule.Finished}
	case errors.Is(err, store.ErrToolWorkUnreadable):
		e.config.Log.Error("could not read a response's tool calls", "response", slot.Job.ResponseID, "error", err)
		s.run.Send(events.Delta{Kind: events.KindError, Problem: &events.Problem{Message: "The executor made no call: " + err.Error() + "."}})
		closed = events.CloseDone
	}
	s.run.Send(events.Delta{Kind: events.KindClose, Text: closed})

	// The slots bound the connections too, so this one is kept until those are closed.
	s.leaving.Wait()
	e.host.Update(func(state *slots.State, now time.Time) { state.End(now, slot, outcome) })
	<-s.run.Stopped.Done()
}

// endingWithEither returns a child of parent that also ends with other.
func endingWithEither(parent, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	unlink := context.AfterFunc(other, cancel)
	return ctx, func() {
		unlink()
		cancel()
	}
}

// awaitWork returns the step's tasks once its start is committed. That commit is the record that the
// calls may have been made, so none may come before it. After an error, no task is to be begun.
func (s *step) awaitWork(ctx context.Context) (*store.ToolWork, error) {
	ctx, cancel := endingWithEither(ctx, s.executor.taking)
	defer cancel()
	select {
	case grant := <-s.run.Granted:
		if grant.Kind != uplink.GrantedWithoutPrompt {
			return nil, errors.New("a grant with a prompt comes before the commit, which may yet fail")
		}
	case <-ctx.Done():
		return nil, ctx.Err()
	}

	for tries := 0; ; tries++ {
		work, err := s.readWork(ctx)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err == nil, errors.Is(err, store.ErrNotFound), errors.Is(err, store.ErrToolWorkUnreadable):
			return work, err
		case tries == 0:
			s.executor.config.Log.Warn("waiting for Postgres to read tool calls", "response", s.slot.Job.ResponseID, "error", err)
		}
		wait.For(ctx, retryAfter)
	}
}

func (s *step) readWork(ctx context.Context) (*store.ToolWork, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	return s.executor.config.Store.ToolWork(ctx, s.slot.Job.ResponseID, s.slot.Job.Attempt)
}

// doAll does the tasks in parallel, and returns when each has been reported.
func (s *step) doAll(ctx context.Context, work *store.ToolWork) {
	s.executor.host.Update(func(state *slots.State, now time.Time) {
		state.Begin(now, s.slot) // it refuses only on an engine that has turned a request away
		state.FirstOutput(s.slot)
	})
	var reporting sync.WaitGroup
	for _, task := range work.Tasks {
		reporting.Add(1)
		s.leaving.Go(func() { s.do(ctx, task, work.Access[task.Server], reporting.Done) })
	}
	reporting.Wait()
}

func (s *step) do(ctx context.Context, task events.ToolTask, access *events.MCPAccess, reported func()) {
	e, id, began := s.executor, s.slot.Job.ResponseID, time.Now()
	kind := "call"
	if task.Name == "" {
		kind = "list"
	}
	ctx, span := tracing.Start(ctx, "mcp_"+kind)
	e.client.Do(ctx, access, task, func(result mcpclient.Result) {
		defer reported()
		span.SetAttributes(tracing.Response(id), attribute.Int("respool.item", task.Item), attribute.String("respool.outcome", label(result)))
		span.End()
		e.metrics.observe(kind, result, time.Since(began))
		// The message is left out, because it may quote the server.
		if result.Outcome != events.ToolAnswered && ctx.Err() == nil {
			e.config.Log.Warn("an MCP server gave no answer",
				"response", id, "item", task.Item, "task", kind, "outcome", result.Outcome, "code", result.ErrorCode)
		}
		s.report(task.Item, result)
	})
}

func (s *step) report(item int, result mcpclient.Result) {
	s.sending.Lock()
	defer s.sending.Unlock()
	if result.Text != "" {
		s.run.Send(events.Delta{Kind: events.KindTool, Text: result.Text, Tool: &events.ToolReport{Item: item}})
	}
	s.run.Send(events.Delta{Kind: events.KindTool, Tool: &events.ToolReport{
		Item: item, Outcome: result.Outcome, ErrorType: result.ErrorType, ErrorCode: result.ErrorCode,
	}})
}
