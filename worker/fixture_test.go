package worker

import (
	"context"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/gpu"
	"respool/internal/bus"
	"respool/internal/foldversion"
	"respool/internal/schedule"
	"respool/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Run(m)) }

// A fixture is a worker with one scripted engine, on real NATS. The test stands in for the dispatcher and the writer.
type fixture struct {
	t         *testing.T
	namespace string
	projector *bus.Bus
	engine    *testkit.Engine
	stop      context.CancelFunc
	// announcements is the subscription that answers them as a projector of this release does.
	announcements bus.Subscription

	mu           sync.Mutex
	deltas       map[string][]events.Delta
	runs         map[string]schedule.Run
	report       schedule.Report
	announcement events.Announcement
}

func newFixture(t *testing.T, kind string, script func(*testkit.Call)) *fixture {
	f := &fixture{t: t, namespace: testkit.Name(), deltas: map[string][]events.Delta{}, runs: map[string]schedule.Run{}}
	f.projector, f.engine = testkit.Bus(t, f.namespace), testkit.NewEngine(t, kind, script)
	f.projector.ServePartition(0, f.commit, nil, nil)
	f.announcements = f.projector.ServeAnnouncements(func(events.Announcement) error { return nil })
	f.projector.ServeDispatcher(bus.DispatcherHandlers{
		Report: f.noteReport, Job: func(*events.Job) {},
		Announcement: func(a *events.Announcement) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.announcement = *a
		},
	})
	require.NoError(t, f.projector.Ping())

	engine, err := gpu.New(gpu.Config{URL: f.engine.URL, Slots: 4, Timeout: time.Minute})
	require.NoError(t, err)
	w := New(Config{
		Name: "w", Engines: []*gpu.Engine{engine}, Bus: testkit.Bus(t, f.namespace), Log: slog.New(slog.DiscardHandler),
		Metrics: prometheus.NewRegistry(), DrainTimeout: time.Minute,
	})
	ctx, stop := context.WithCancel(t.Context())
	f.stop = stop
	stopped := make(chan error, 1)
	go func() { stopped <- w.Run(ctx) }()
	t.Cleanup(func() { require.NoError(t, testkit.Receive(t, "the worker's end", stopped)) })
	f.awaitHealth(schedule.Up)
	return f
}

func (f *fixture) noteReport(report *schedule.Report) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.report = *report
	for _, run := range report.Runs {
		run.CannotPause = run.CannotPause || f.runs[run.ResponseID].CannotPause
		f.runs[run.ResponseID] = run
	}
}

// commit grants every run a prompt that has its response's id as the user's text.
func (f *fixture) commit(frame *bus.Frame) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var acks []events.Ack
	for _, run := range frame.Runs {
		if run.From == 0 {
			item := events.Item{Type: events.Message, Role: events.User, Content: []events.Part{{Type: events.InputText, Text: run.ResponseID}}}
			prompt := events.Encode(events.Prompt{FoldVersion: foldversion.Newest, Items: []events.Item{item}})
			f.projector.Answer(frame.ReplyTo, []events.Ack{{Run: run.Run, Prompt: prompt}})
		}
		log := f.deltas[run.ResponseID]
		log = append(log, run.Deltas[min(len(log)-run.From, len(run.Deltas)):]...)
		f.deltas[run.ResponseID] = log
		acks = append(acks, events.Ack{Run: run.Run, Next: len(log), Stop: log[len(log)-1].Kind == events.KindClose})
	}
	f.projector.Answer(frame.ReplyTo, acks)
}

func (f *fixture) until(what string, condition func() bool) {
	testkit.Until(f.t, what, func() bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		return condition()
	})
}

func (f *fixture) awaitHealth(health schedule.Health) {
	f.until("the engine is "+string(health), func() bool { return len(f.report.Engines) > 0 && f.report.Engines[0].Health == health })
}

func (f *fixture) awaitStage(id string, stage schedule.Stage) (run schedule.Run) {
	f.until(id+" is "+string(stage), func() bool {
		run = f.runs[id]
		return run.Stage == stage
	})
	return run
}

func jobOf(id string) events.Job { return events.Job{ResponseID: id, Attempt: 1, Model: testkit.Model} }

func (f *fixture) assign(id string, hasAlternative bool) {
	f.projector.SendOrders("w", &schedule.Orders{Assign: []schedule.Assignment{{Job: jobOf(id), HasAlternative: hasAlternative}}})
}

func (f *fixture) pause(id string) {
	f.projector.SendOrders("w", &schedule.Orders{Pause: []schedule.Key{{ResponseID: id, Attempt: 1}}})
}

// awaitClose returns the kinds of a run's deltas after its start, and how it closed.
func (f *fixture) awaitClose(id string) string {
	var log []events.Delta
	f.until(id+" has closed", func() bool {
		log = f.deltas[id]
		return len(log) > 0 && log[len(log)-1].Kind == events.KindClose
	})
	require.Equal(f.t, "w#0", log[0].Start.EngineID)
	var words []string
	for _, d := range log[1 : len(log)-1] {
		words = append(words, d.Kind.String())
	}
	last := log[len(log)-1]
	return strings.TrimSpace(strings.Join(append(words, last.Text, last.Reason), " "))
}
