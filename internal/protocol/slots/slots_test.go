package slots

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/schedule"
)

var (
	models   = []schedule.Model{{Model: events.Model{Name: "m"}}}
	finished = schedule.Outcome{Kind: schedule.Finished}
	failed   = schedule.Outcome{Kind: schedule.Failed, Reason: "HTTP 500"}
)

// A fixture is a worker with one engine that is up, on a clock of the test's.
type fixture struct {
	*State
	t         *testing.T
	now       time.Time
	responses int
}

func newFixture(t *testing.T, slots, reserved int) *fixture {
	f := &fixture{State: New("w", 1, reserved), t: t, now: time.Unix(1000, 0)}
	f.Probed(0, models, slots)
	return f
}

func (f *fixture) status() Status { return f.Status(f.now, 0) }

func (f *fixture) pass(d time.Duration) { f.now = f.now.Add(d) }

func (f *fixture) job() events.Job {
	f.responses++
	return events.Job{ResponseID: "r" + strconv.Itoa(f.responses), Attempt: 1, Model: "m"}
}

// begin assigns a job, and sends its request.
func (f *fixture) begin(job events.Job) *Run {
	run := f.Assign(f.now, schedule.Assignment{Job: job, HasAlternative: true}, nil)
	require.NotNil(f.t, run)
	require.True(f.t, f.Begin(f.now, run))
	return run
}

// report returns the next report in a line, or "" if none is due.
func (f *fixture) report() string {
	report := f.NextReport(f.now)
	if report == nil {
		return ""
	}
	line := "changes"
	if report.Full {
		line = "full"
	}
	require.Equal(f.t, report.Full, report.Engines[0].Models != nil)
	line += fmt.Sprintf(" %s/%d", report.Engines[0].Health, report.Engines[0].Slots)
	for _, run := range report.Runs {
		line += fmt.Sprintf(" %s:%s", run.ResponseID, run.Stage)
		if run.CannotPause {
			line += "!"
		}
	}
	return line
}

func TestWhatIsReportedAndWhen(t *testing.T) {
	f := newFixture(t, 2, 0)
	require.Equal(t, "full up/2", f.report())
	first, second := f.begin(f.job()), f.begin(f.job())
	require.Nil(t, f.Assign(f.now, first.Assignment, nil))
	require.Empty(t, f.report(), "neither an assignment nor its repeat is urgent")

	f.FirstOutput(first)
	require.Equal(t, "changes up/2 r1:generating r2:starting", f.report(), "the engine is proven")
	f.FirstOutput(second)
	require.Empty(t, f.report())
	require.Nil(t, f.Assign(f.now, schedule.Assignment{Job: f.job()}, nil))
	require.Equal(t, "full up/2 r2:generating r3:declined r1:generating", f.report())

	f.RefusePause(schedule.KeyOf(&first.Job))
	require.Equal(t, "changes up/2 r1:generating!", f.report())
	f.End(f.now, second, finished)
	require.Equal(t, "changes up/2 r2:ended", f.report())
	retry := f.begin(events.Job{ResponseID: "r9", Attempt: 2, Model: "m"})
	f.FirstOutput(retry)
	require.Equal(t, "changes up/2 r9:generating", f.report())

	require.Equal(t, f.now.Add(schedule.ReportEvery), f.WakeAt(f.now))
	f.pass(schedule.ReportEvery)
	require.Equal(t, "full up/2 r1:generating r9:generating", f.report())
	f.Probed(0, models, 2)
	require.Empty(t, f.report())
	f.Probed(0, append(models, schedule.Model{Model: events.Model{Name: "n"}}), 2)
	require.Equal(t, "full up/2 r1:generating r9:generating", f.report())

	f.Stop()
	require.Equal(t, "changes down/0", f.report())
	f.End(f.now, first, finished)
	require.Nil(t, f.Assign(f.now, schedule.Assignment{Job: f.job()}, nil))
	require.Equal(t, "full down/0 r1:ended r4:declined r9:generating", f.report())
}

func TestAnAssignmentForNoSuchEngineOrModelIsDeclined(t *testing.T) {
	f := newFixture(t, 2, 0)
	require.Nil(t, f.Assign(f.now, schedule.Assignment{Job: f.job(), Engine: 1}, nil))
	require.Nil(t, f.Assign(f.now, schedule.Assignment{Job: events.Job{ResponseID: "x", Model: "other"}}, nil))
	require.Equal(t, "full up/2 r1:declined x:declined", f.report())
}

func TestOnlyPulledBackgroundJobsLeaveTheReservedSlots(t *testing.T) {
	f := newFixture(t, 3, 5)
	background := func() events.Job {
		job := f.job()
		job.Background = true
		return job
	}
	require.NotNil(t, f.Pulled(f.now, 0, background(), nil), "one slot is always theirs")
	require.Nil(t, f.Pulled(f.now, 0, background(), nil))
	f.begin(background())
	require.Equal(t, 1, f.RoomToPull(f.now, 0, false))
	require.Equal(t, "full up/3 r1:starting r3:starting", f.report())
}

func TestOnlyAFailureAfterOutputIsReportedAsABreak(t *testing.T) {
	f := newFixture(t, 3, 0)
	broken, whole, refused := f.begin(f.job()), f.begin(f.job()), f.begin(f.job())
	f.FirstOutput(broken)
	f.FirstOutput(whole)
	f.End(f.now, broken, failed)
	f.End(f.now, whole, finished)
	f.End(f.now, refused, failed)
	runs := f.NextReport(f.now).Runs
	require.Equal(t, []bool{true, false, false}, []bool{runs[0].BrokeOff, runs[1].BrokeOff, runs[2].BrokeOff})
}
