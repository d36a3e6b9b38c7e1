package slots

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/internal/schedule"
)

func turnedAway(retryAfter time.Duration) schedule.Outcome {
	return schedule.Outcome{Kind: schedule.TurnedAway, RetryAfter: retryAfter, Reason: "HTTP 429"}
}

func TestABurstEndsAtWhatTheEngineTookInAnyOrder(t *testing.T) {
	for seed := range uint64(200) {
		f := newFixture(t, 64, 0)
		var replies []func()
		for i := range 64 {
			run := f.begin(f.job())
			replies = append(replies, func() {
				if i%40 != 3 {
					f.End(f.now, run, turnedAway(time.Second))
					return
				}
				f.FirstOutput(run)
				if seed%2 == 0 {
					f.End(f.now, run, finished)
				}
			})
		}
		for _, i := range rand.New(rand.NewPCG(seed, 0)).Perm(len(replies)) {
			replies[i]()
		}
		f.play("999ms")
		require.Equal(t, schedule.Busy, f.status().Health)
		require.Zero(t, f.status().Slots)
		f.play("1ms")
		require.Equal(t, 2, f.status().Slots, "seed %d", seed)
	}
}

func TestARunThatHasNotSentItsRequestIsHandedBack(t *testing.T) {
	f := newFixture(t, 8, 0)
	waiting := f.Assign(f.now, schedule.Assignment{Job: f.job()}, nil)
	f.End(f.now, f.begin(f.job()), turnedAway(time.Second))
	f.play("999ms")
	require.False(t, f.Begin(f.now, waiting))
	f.End(f.now, waiting, schedule.Outcome{Kind: schedule.TurnedAway})
	f.play("1ms")
	require.Equal(t, Status{Health: schedule.Up, Slots: 1, Reason: "HTTP 429"}, f.status())
}

func TestThePauseDoublesIfTheEngineNamesNone(t *testing.T) {
	f := newFixture(t, 8, 0)
	for _, milliseconds := range []int{100, 200, 400, 800, 1600, 2000, 2000} {
		f.End(f.now, f.begin(f.job()), turnedAway(0))
		f.pass(time.Duration(milliseconds)*time.Millisecond - 1)
		require.Equal(t, schedule.Busy, f.status().Health)
		f.pass(1)
		require.Equal(t, schedule.Up, f.status().Health)
	}
}

// saturate keeps the slots full for a while, on an engine that takes so many requests of 200 ms at once.
// It returns the share of the engine's time that was used.
func (f *fixture) saturate(duration time.Duration, takes int, retryAfter time.Duration) float64 {
	const tick, length = 10 * time.Millisecond, 200 * time.Millisecond
	type serving struct {
		run   *Run
		until time.Time
	}
	var served []serving
	used := 0
	for range duration / tick {
		served = slices.DeleteFunc(served, func(s serving) bool {
			isOver := !f.now.Before(s.until)
			if isOver {
				f.FirstOutput(s.run)
				f.End(f.now, s.run, finished)
			}
			return isOver
		})
		var sent []*Run
		for f.status().Running < f.status().Slots {
			sent = append(sent, f.begin(f.job()))
		}
		for _, run := range sent {
			if len(served) < takes {
				served = append(served, serving{run, f.now.Add(length)})
			} else {
				f.End(f.now, run, turnedAway(retryAfter))
			}
		}
		used += len(served)
		f.pass(tick)
	}
	for _, s := range served {
		f.End(f.now, s.run, schedule.Outcome{})
	}
	return float64(used) / float64(max(takes, 1)*int(duration/tick))
}

func TestAnEngineWithACeilingIsKeptNearlyFull(t *testing.T) {
	for _, retryAfter := range []time.Duration{0, time.Second} {
		for _, takes := range []int{1, 2, 10} {
			f := newFixture(t, 64, 0)
			require.Greater(t, f.saturate(10*time.Second, takes, retryAfter), 0.9)
			require.Greater(t, f.saturate(time.Minute, takes, retryAfter), 0.96)
		}
	}
}

func TestTheSlotsComeBack(t *testing.T) {
	for name, c := range map[string]struct {
		took               int
		retryAfter, within time.Duration
	}{
		"after an outage":                {took: 0, retryAfter: time.Second, within: 2500 * time.Millisecond},
		"after one with no header":       {took: 0, within: 3500 * time.Millisecond},
		"above a ceiling":                {took: 2, retryAfter: time.Second, within: 3 * time.Second},
		"above a ceiling with no header": {took: 2, within: 8 * time.Second},
	} {
		f := newFixture(t, 64, 0)
		f.saturate(10*time.Second, c.took, c.retryAfter)
		f.saturate(c.within, 64, c.retryAfter)
		require.Equal(t, Status{Health: schedule.Up, Slots: 64, Proven: true}, f.status(), name)
	}
}
