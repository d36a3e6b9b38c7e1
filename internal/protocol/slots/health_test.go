package slots

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/schedule"
)

// play runs steps that are separated by spaces. A duration passes that time.
func (f *fixture) play(steps string) {
	for step := range strings.FieldsSeq(steps) {
		switch step {
		case "ok":
			run := f.begin(f.job())
			f.FirstOutput(run)
			f.End(f.now, run, finished)
		case "output":
			f.FirstOutput(f.begin(f.job()))
		case "fail":
			f.End(f.now, f.begin(f.job()), failed)
		case "fail-same":
			f.End(f.now, f.begin(events.Job{ResponseID: "same", Model: "m"}), failed)
		case "404":
			f.End(f.now, f.begin(f.job()), schedule.Outcome{Kind: schedule.SetUpFault, Reason: "HTTP 404"})
		case "400":
			f.End(f.now, f.begin(f.job()), schedule.Outcome{})
		case "break":
			run := f.begin(f.job())
			f.FirstOutput(run)
			f.End(f.now, run, failed)
		case "break-retry":
			run := f.begin(events.Job{ResponseID: "same", Attempt: 2, Model: "m"})
			f.FirstOutput(run)
			f.End(f.now, run, failed)
		case "break-together":
			runs := []*Run{f.begin(f.job()), f.begin(f.job()), f.begin(f.job())}
			for _, run := range runs {
				f.FirstOutput(run)
				f.End(f.now, run, failed)
			}
		case "unreachable":
			f.End(f.now, f.begin(f.job()), schedule.Outcome{Kind: schedule.Unreachable, Reason: "HTTP 503"})
		case "probe-fails":
			f.ProbeFailed(0, "no connection")
		case "probe":
			f.Probed(0, models, 8)
		default:
			d, err := time.ParseDuration(step)
			require.NoError(f.t, err)
			f.pass(d)
		}
	}
}

func TestHealth(t *testing.T) {
	const out = "fail fail fail "
	up, proven := Status{Health: schedule.Up, Slots: 8}, Status{Health: schedule.Up, Slots: 8, Proven: true}
	isOut := Status{Health: schedule.Out, Slots: 1, Reason: "HTTP 500"}
	onTrial := Status{Health: schedule.OnTrial, Slots: 1, Reason: "HTTP 500"}
	for steps, want := range map[string]Status{
		"":                              up,
		"ok":                            proven,
		"ok 400 400 400":                proven,
		"ok fail":                       up,
		"fail fail ok fail fail":        up,
		"fail-same fail-same fail-same": up,
		out:                             isOut,
		"fail 404 404":                  {Health: schedule.Out, Slots: 1, Reason: "HTTP 404"},
		"output output " + out:          {Health: schedule.Out, Slots: 3, Running: 2, Reason: "HTTP 500"},
		out + "499ms":                   isOut,
		out + "499ms fail 1ms":          onTrial,
		out + "500ms fail 999ms":        isOut,
		out + "500ms fail 1s":           onTrial,
		out + "500ms fail 1s fail 2s fail 4s fail 8s fail 9999ms": isOut,
		out + "500ms fail 1s fail 2s fail 4s fail 8s fail 10s":    onTrial,
		out + "ok": proven,
		out + "500ms fail 1s ok " + out + "500ms": onTrial,
		out + "probe":                         isOut,
		out + "probe-fails probe":             up,
		"ok break":                            up,
		"break output":                        {Health: schedule.Up, Slots: 8, Running: 1, Proven: true},
		"break break output":                  {Health: schedule.Up, Slots: 8, Running: 1},
		"break break break ok":                proven,
		"break break break":                   isOut,
		"break break ok break break":          up,
		"break-together break-together":       up,
		"break-retry break-retry break-retry": up,
		"break break break 500ms break 999ms": isOut,
		"break break break 500ms output":      {Health: schedule.OnTrial, Slots: 2, Running: 1, Reason: "HTTP 500"},
		"ok unreachable":                      {Health: schedule.Down, Reason: "HTTP 503"},
		"ok probe-fails":                      {Health: schedule.Down, Reason: "no connection"},
		"unreachable probe unreachable probe unreachable probe": {Health: schedule.Out, Slots: 1, Reason: "HTTP 503"},
	} {
		f := newFixture(t, 8, 0)
		f.play(steps)
		require.Equal(t, want, f.status(), steps)
	}
}

func TestATrialIsReportedWhenItIsDue(t *testing.T) {
	f := newFixture(t, 8, 0)
	f.play("fail fail fail 400ms")
	f.report()
	require.Equal(t, f.now.Add(100*time.Millisecond), f.WakeAt(f.now))
	f.play("100ms")
	require.Equal(t, "changes on_trial/1", f.report())
}

func TestBlame(t *testing.T) {
	for name, c := range map[string]struct {
		before                    string
		hasAlternative, hasOutput bool
		kind                      schedule.OutcomeKind
		want                      Blame
	}{
		"a set-up fault":           {before: "ok", hasAlternative: true, kind: schedule.SetUpFault, want: TheEngine},
		"with no other engine":     {kind: schedule.SetUpFault, want: NotTheEngine},
		"an unproven engine":       {hasAlternative: true, kind: schedule.Failed, want: TheEngineIfUp},
		"one that has just failed": {before: "ok fail", hasAlternative: true, kind: schedule.Failed, want: TheEngineIfUp},
		"the only engine":          {kind: schedule.Failed, want: NotTheEngine},
		"a proven engine":          {before: "ok", hasAlternative: true, kind: schedule.Failed, want: NotTheEngine},
		"after output":             {hasAlternative: true, hasOutput: true, kind: schedule.Failed, want: NotTheEngine},
		"a refused request":        {hasAlternative: true, kind: schedule.Inconclusive, want: NotTheEngine},
	} {
		f := newFixture(t, 8, 0)
		f.play(c.before)
		run := f.Assign(f.now, schedule.Assignment{Job: f.job(), HasAlternative: c.hasAlternative}, nil)
		f.Begin(f.now, run)
		if c.hasOutput {
			f.FirstOutput(run)
		}
		require.Equal(t, c.want, f.End(f.now, run, schedule.Outcome{Kind: c.kind}), name)
	}
}
