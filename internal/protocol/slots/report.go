package slots

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"respool/internal/schedule"
)

// reports is what the dispatcher has been told, and has yet to be.
type reports struct {
	number uint64
	// news are the runs that have changed since the last report, in the order of their first change.
	news             []*Run
	isDue, fullIsDue bool
	nextFullAt       time.Time
	// engines are as the last report had them.
	engines []Status
}

func (r *reports) add(run *Run) {
	if !run.hasNews {
		run.hasNews = true
		r.news = append(r.news, run)
	}
}

// NextReport returns the report to send, or nil if none is due.
func (s *State) NextReport(now time.Time) *schedule.Report {
	r := &s.reports
	statuses := make([]Status, len(s.engines))
	for i := range s.engines {
		statuses[i] = s.Status(now, i)
	}
	isFull := r.fullIsDue || !now.Before(r.nextFullAt)
	if !isFull && !r.isDue && slices.EqualFunc(statuses, r.engines, sameToDispatcher) {
		return nil
	}

	r.number++
	report := &schedule.Report{Worker: s.worker, Number: r.number, Full: isFull}
	for i, e := range s.engines {
		status := statuses[i]
		described := schedule.Engine{ID: e.id, Health: status.Health, Proven: status.Proven, Slots: status.Slots, Reserved: e.reserved}
		if isFull {
			described.Models = e.models
		}
		report.Engines = append(report.Engines, described)
	}
	runs := r.news
	if isFull {
		runs = append(runs, s.runsWithoutNews()...)
		r.nextFullAt = now.Add(schedule.ReportEvery)
	}
	for _, run := range runs {
		report.Runs = append(report.Runs, run.describe())
		run.hasNews, run.cannotPause = false, false
	}
	r.news, r.engines = nil, statuses
	r.isDue, r.fullIsDue = false, false
	return report
}

func sameToDispatcher(a, b Status) bool {
	return a.Health == b.Health && a.Proven == b.Proven && a.Slots == b.Slots
}

// runsWithoutNews sorts them, so that the same inputs give the same report.
func (s *State) runsWithoutNews() []*Run {
	runs := slices.DeleteFunc(slices.Collect(maps.Values(s.runs)), func(run *Run) bool { return run.hasNews })
	slices.SortFunc(runs, func(a, b *Run) int {
		return cmp.Or(cmp.Compare(a.Job.ResponseID, b.Job.ResponseID), cmp.Compare(a.Job.Attempt, b.Job.Attempt))
	})
	return runs
}

func (r *Run) describe() schedule.Run {
	described := schedule.Run{Key: schedule.KeyOf(&r.Job), Engine: r.Engine, Stage: r.stage, CannotPause: r.cannotPause, BrokeOff: r.brokeOff}
	if r.meter != nil {
		described.OutputTokens, described.PromptTokens = r.meter.Tokens()
	}
	return described
}

// WakeAt returns when time alone can next make a report due. The caller has just called NextReport.
func (s *State) WakeAt(now time.Time) time.Time {
	wakeAt := s.reports.nextFullAt
	for _, e := range s.engines {
		for _, change := range []time.Time{e.capacity.pausedUntil, e.capacity.raiseAt, e.health.trialAt} {
			if change.After(now) && change.Before(wakeAt) {
				wakeAt = change
			}
		}
	}
	return wakeAt
}
