package executor_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/executor"
	"respool/internal/executor/mcpclient"
	"respool/internal/foldversion"
	"respool/internal/mcpallow"
	"respool/internal/schedule"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
	"respool/store"
)

func TestMain(m *testing.M) { os.Exit(testkit.Run(m)) }

// A fixture is an executor with one slot, and a response that waits for it. The test stands in for the dispatcher and the writer.
type fixture struct {
	t           *testing.T
	databaseURL string
	server      *mcpserver.Server
	projector   *bus.Bus
	job         events.Job
	stop        context.CancelFunc

	frames  chan *bus.Frame
	reports chan *schedule.Report
	// logged has a value for each line of the executor's log.
	logged lines
}

type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func newFixture(t *testing.T, tasks ...events.ToolTask) *fixture {
	return newFixtureDraining(t, time.Hour, tasks...)
}

func newFixtureDraining(t *testing.T, drainTimeout time.Duration, tasks ...events.ToolTask) *fixture {
	t.Parallel()
	database, databaseURL := testkit.Store(t)
	namespace := testkit.Name()
	f := &fixture{
		t: t, databaseURL: databaseURL, server: mcpserver.Start(t, mcpserver.Options{}), projector: testkit.Bus(t, namespace),
		frames: make(chan *bus.Frame, 10_000), reports: make(chan *schedule.Report, 10_000), logged: make(lines, 100),
	}
	f.accept(database, tasks)
	f.projector.ServePartition(0, func(frame *bus.Frame) { f.frames <- frame }, nil, nil)
	f.projector.ServeDispatcher(bus.DispatcherHandlers{
		Report: func(report *schedule.Report) { f.reports <- report }, Announcement: func(*events.Announcement) {},
	})
	require.NoError(t, f.projector.Ping())

	allow, err := mcpallow.Parse([]string{f.server.URL})
	require.NoError(t, err)
	e := executor.New(executor.Config{
		Name: "e", Store: database, Bus: testkit.Bus(t, namespace), Log: slog.New(slog.NewTextHandler(f.logged, nil)),
		Metrics: prometheus.NewRegistry(), Client: mcpclient.Config{Allow: allow, Timeout: time.Hour, MaxResultBytes: 1 << 20},
		Slots: 1, DrainTimeout: drainTimeout,
	})
	ctx, stop := context.WithCancel(t.Context())
	f.stop = stop
	stopped := make(chan error, 1)
	go func() { stopped <- e.Run(ctx) }()
	t.Cleanup(func() { require.NoError(t, testkit.Receive(t, "the executor's end", stopped)) })

	first := testkit.Receive(t, "the first report", f.reports)
	require.Equal(t, schedule.ToolsModel, first.Engines[0].Models[0].Name)
	return f
}

// accept stores a response whose first attempt has these tasks, and is running.
func (f *fixture) accept(database *store.Store, tasks []events.ToolTask) {
	f.job = events.Job{ResponseID: events.ResponseID(time.Now().UnixMilli(), [12]byte{}), Attempt: 1, Model: schedule.ToolsModel}
	for i := range tasks {
		tasks[i].Item, tasks[i].Server = i, "s"
	}
	server := events.MCPServer{Label: "s", Access: &events.MCPAccess{URL: f.server.URL}}
	require.NoError(f.t, database.Accept(f.t.Context(), &store.Accepted{
		ID: f.job.ResponseID, Tenant: "default", CreatedAt: time.Now(), Status: events.InProgress, FoldVersion: foldversion.Newest,
		Prompt:  &events.Prompt{Request: events.Request{Model: "m", MCP: &events.MCP{Servers: []events.MCPServer{server}}}},
		Created: events.Event{Type: events.ResponseCreated, Data: []byte("{}")},
		Resume:  &events.Resume{Step: &events.Step{Tasks: tasks}},
	}))
	f.exec("UPDATE live SET running = true")
}

func (f *fixture) exec(sql string) { testkit.Exec(f.t, f.databaseURL, sql) }

func (f *fixture) assign(job events.Job) {
	f.projector.SendOrders("e", &schedule.Orders{Assign: []schedule.Assignment{{Job: job}}})
}

// start assigns the job, and returns the frame that has the run's start.
func (f *fixture) start() *bus.Frame {
	f.assign(f.job)
	return f.nextFrame()
}

func (f *fixture) nextFrame() *bus.Frame { return testkit.Receive(f.t, "a frame", f.frames) }

func (f *fixture) commitStart(frame *bus.Frame) {
	f.projector.Answer(frame.ReplyTo, []events.Ack{{Run: frame.Runs[0].Run, Next: 1}})
}

// finish commits the rest of the run, and returns its deltas after the start.
func (f *fixture) finish() (deltas []events.Delta) {
	for {
		frame := f.nextFrame()
		run := frame.Runs[0]
		deltas = append(deltas, run.Deltas[min(1+len(deltas)-run.From, len(run.Deltas)):]...)
		isClosed := len(deltas) > 0 && deltas[len(deltas)-1].Kind == events.KindClose
		f.projector.Answer(frame.ReplyTo, []events.Ack{{Run: run.Run, Next: 1 + len(deltas), Stop: isClosed}})
		if isClosed {
			return deltas
		}
	}
}

func (f *fixture) awaitRun(what string, matches func(schedule.Run) bool) {
	for {
		for _, run := range testkit.Receive(f.t, what, f.reports).Runs {
			if matches(run) {
				return
			}
		}
	}
}

func (f *fixture) requireReleasedWithNoCall() {
	require.Equal(f.t, []events.Delta{{Kind: events.KindClose, Text: events.CloseReleased}}, f.finish())
	require.Zero(f.t, f.server.Count(mcpserver.Send))
}

var (
	send     = events.ToolTask{Name: mcpserver.Send, Arguments: `{"text":"a"}`}
	sendHeld = events.ToolTask{Name: mcpserver.Send, Arguments: `{"gate":"g"}`}
	done     = events.Delta{Kind: events.KindClose, Text: events.CloseDone}
)

func TestNoCallIsMadeBeforeTheStartIsCommitted(t *testing.T) {
	f := newFixture(t, send)
	start := f.start().Runs[0].Deltas[0].Start
	assert.True(t, start.IsExecutor && start.ShowsPresence)
	// The order is repeated, and two heartbeats give an executor that does not wait the time to show it.
	f.assign(f.job)
	f.nextFrame()
	frame := f.nextFrame()
	require.Len(t, frame.Runs, 1)
	require.Zero(t, f.server.Count(mcpserver.Send))

	f.commitStart(frame)
	assert.Equal(t, []events.Delta{
		{Kind: events.KindTool, Text: "send: a", Tool: &events.ToolReport{}},
		{Kind: events.KindTool, Tool: &events.ToolReport{Outcome: events.ToolAnswered}},
		done,
	}, f.finish())
	assert.Equal(t, 1, f.server.Count(mcpserver.Send))
}

func TestAGrantBeforeTheCommitIsNotActedOn(t *testing.T) {
	f := newFixture(t, send)
	frame := f.start()
	f.projector.Answer(frame.ReplyTo, []events.Ack{{Run: frame.Runs[0].Run, Prompt: []byte("a prompt")}})
	f.requireReleasedWithNoCall()
}

func TestAnAttemptThatIsOverBeginsNothing(t *testing.T) {
	f := newFixture(t, send)
	f.exec("UPDATE live SET attempt = 2")
	f.commitStart(f.start())
	f.requireReleasedWithNoCall()
}

func TestAStoppingExecutorGivesBackWhatItHasNotBegun(t *testing.T) {
	f := newFixture(t, send)
	f.exec("ALTER TABLE live RENAME TO away")
	f.commitStart(f.start())
	testkit.Receive(t, "a warning", f.logged)
	f.stop()
	f.requireReleasedWithNoCall()
}

func TestAStepWaitsForPostgres(t *testing.T) {
	f := newFixture(t, send)
	f.exec("ALTER TABLE live RENAME TO away")
	f.commitStart(f.start())
	require.Contains(t, testkit.Receive(t, "a warning", f.logged), "waiting for Postgres")
	f.exec("ALTER TABLE away RENAME TO live")
	assert.Equal(t, "send: a", f.finish()[0].Text)
}

func TestDamagedCredentialsAreAnError(t *testing.T) {
	f := newFixture(t, send)
	f.exec(`UPDATE live SET tool_access = tool_access || '\x00'::bytea`)
	f.commitStart(f.start())
	deltas := f.finish()
	require.Len(t, deltas, 2)
	assert.Contains(t, deltas[0].Problem.Message, "cannot be read")
	assert.Zero(t, f.server.Count(mcpserver.Send))
}

func TestLongResultsArriveWholeThoughTheyAreInterleaved(t *testing.T) {
	var tasks []events.ToolTask
	for i := range 4 {
		tasks = append(tasks, events.ToolTask{Name: mcpserver.Large, Arguments: fmt.Sprintf(`{"text":"é%d","repeat":40000}`, i)})
	}
	f := newFixture(t, tasks...)
	f.commitStart(f.start())
	deltas := f.finish()
	texts, ended := map[int]string{}, map[int]bool{}
	for _, delta := range deltas[:len(deltas)-1] {
		require.False(t, ended[delta.Tool.Item], "a delta follows an outcome")
		texts[delta.Tool.Item] += delta.Text
		ended[delta.Tool.Item] = delta.Tool.Outcome == events.ToolAnswered
	}
	for i := range tasks {
		assert.True(t, ended[i] && texts[i] == strings.Repeat(fmt.Sprint("é", i), 40000), "result %d", i)
	}
}

func TestABusyExecutorRefusesAPauseAndDeclinesMoreThanItsSlots(t *testing.T) {
	f := newFixture(t, sendHeld)
	f.commitStart(f.start())
	f.server.Await(t, mcpserver.Send, 1)

	f.projector.SendOrders("e", &schedule.Orders{Pause: []schedule.Key{schedule.KeyOf(&f.job)}})
	f.awaitRun("the refusal", func(run schedule.Run) bool { return run.CannotPause })
	f.assign(events.Job{ResponseID: "another", Attempt: 1, Model: schedule.ToolsModel})
	f.awaitRun("the decline", func(run schedule.Run) bool { return run.Stage == schedule.Declined })

	f.server.Release("g")
	assert.Equal(t, "send: ", f.finish()[0].Text)
	f.awaitRun("the free slot", func(run schedule.Run) bool { return run.Stage == schedule.Ended })
}

func TestADrainThatRunsOutCancelsAndReportsItsCalls(t *testing.T) {
	f := newFixtureDraining(t, 0, sendHeld)
	f.commitStart(f.start())
	execution := f.server.Await(t, mcpserver.Send, 1)
	f.stop()
	deltas := f.finish()
	require.Len(t, deltas, 3)
	assert.Equal(t, events.ToolBroken, deltas[1].Tool.Outcome)
	assert.Equal(t, done, deltas[2])
	testkit.Receive(t, "the tool's cancel", execution.Cancelled)
}
