package writer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/schedule"
	"respool/projector/fold"
)

func TestWhatTheDispatcherLearnsOfARetry(t *testing.T) {
	type attempt struct {
		engine string
		deltas []events.Delta
	}
	on := func(engine string, deltas ...events.Delta) attempt { return attempt{engine, deltas} }
	closed := func(how, reason string) events.Delta {
		return events.Delta{Kind: events.KindClose, Text: how, Reason: reason}
	}
	var (
		text    = events.Delta{Kind: events.KindText, Text: "a"}
		lost    = events.Delta{Kind: events.KindLost}
		broken  = closed(events.CloseBroken, "")
		stalled = closed(events.CloseStalled, "")
		paused  = closed(events.CloseReleased, events.ReleasedPaused)
		busy    = closed(events.CloseReleased, events.ReleasedBusy)
		excused = closed(events.CloseReleased, events.ReleasedEngineFault)
		origin  = schedule.Origin{Kind: "vllm", Source: "m"}
		a, ab   = []string{"a"}, []string{"a", "b"}
	)
	const step = 250 * time.Millisecond
	for name, c := range map[string]struct {
		attempts []attempt
		want     schedule.Retry
	}{
		"a pause":          {[]attempt{on("a", text, paused)}, schedule.Retry{Yielded: true, Origin: origin}},
		"many pauses":      {[]attempt{on("a", paused), on("a", paused), on("a", paused)}, schedule.Retry{Yielded: true}},
		"a busy engine":    {[]attempt{on("a", busy), on("a", busy)}, schedule.Retry{Yielded: true}},
		"busy yet again":   {[]attempt{on("a", busy), on("a", busy), on("a", busy)}, schedule.Retry{Yielded: true, Delay: step}},
		"a shutdown":       {[]attempt{on("a", text, closed(events.CloseReleased, ""))}, schedule.Retry{Origin: origin}},
		"a broken stream":  {[]attempt{on("a", text, broken)}, schedule.Retry{FailedOn: a, Origin: origin}},
		"a lost worker":    {[]attempt{on("a", lost)}, schedule.Retry{FailedOn: a}},
		"two sick engines": {[]attempt{on("a", excused), on("b", excused)}, schedule.Retry{FailedOn: ab}},
		"the first again":  {[]attempt{on("b", excused), on("a", excused), on("b", excused)}, schedule.Retry{Delay: step, FailedOn: ab}},
		"a stall":          {[]attempt{on("a", stalled)}, schedule.Retry{Failures: 1, Delay: step, FailedOn: a}},
		"two crashes": {
			[]attempt{on("a", broken), on("a", broken)}, schedule.Retry{Failures: 2, Suspected: true, Delay: 2 * step, FailedOn: a},
		},
		"a crash, and busy": {[]attempt{on("a", broken), on("b", busy)}, schedule.Retry{Failures: 1, Suspected: true, FailedOn: a}},
		"progress clears":   {[]attempt{on("a", broken), on("b", text, paused)}, schedule.Retry{Yielded: true, Origin: origin}},
		"an older worker":   {[]attempt{on("", text, broken)}, schedule.Retry{Origin: origin}},
	} {
		t.Run(name, func(t *testing.T) {
			f, err := fold.NewVersion(fold.Newest, events.ResponseID(0, [12]byte{}), 0, &events.Request{Model: "m"})
			require.NoError(t, err)
			r := &response{fold: f}
			for i, attempt := range c.attempts {
				r.foldDelta(&events.Delta{Kind: events.KindStart, Start: &events.Start{
					Attempt: i + 1, EngineID: attempt.engine, Model: events.Model{Name: "m", Engine: "vllm"},
				}})
				for _, delta := range attempt.deltas {
					r.foldDelta(&delta)
				}
			}
			c.want.Attempt = len(c.attempts) + 1
			require.Equal(t, &c.want, r.retry)
		})
	}
}
