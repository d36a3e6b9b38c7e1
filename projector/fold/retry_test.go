package fold

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/foldversion"
)

// attemptWith returns the deltas, after the start, of an attempt that has this outcome.
func attemptWith(o outcome) []events.Delta {
	text := events.Delta{Kind: events.KindText, Text: "a"}
	broken := events.Delta{Kind: events.KindClose, Text: events.CloseBroken}
	stalled := events.Delta{Kind: events.KindClose, Text: events.CloseStalled}
	released := events.Delta{Kind: events.KindClose, Text: events.CloseReleased}
	return map[outcome][]events.Delta{
		progressed:              {text, broken},
		noProgress:              {stalled},
		crashed:                 {broken},
		handedBack:              {released},
		handedBackAfterProgress: {text, released},
	}[o]
}

func TestRetryPolicyOfTheFirstVersion(t *testing.T) {
	times := func(n int, o outcome) []outcome { return slices.Repeat([]outcome{o}, n) }
	rules, err := foldversion.RulesOf(foldversion.First)
	require.NoError(t, err)
	for name, c := range map[string]struct {
		outcomes []outcome
		want     retryPolicy
		retried  bool
	}{
		"three attempts that add nothing": {times(3, noProgress), retryPolicy{interruptions: 3, withoutProgress: 3}, true},
		"the fourth is the last":          {times(4, noProgress), retryPolicy{interruptions: 4, withoutProgress: 4}, false},
		"three that crash":                {times(3, crashed), retryPolicy{interruptions: 3, withoutProgress: 3, crashes: 3}, true},
		"seven that add something":        {times(7, progressed), retryPolicy{interruptions: 7}, true},
		"the eighth is the last":          {times(8, progressed), retryPolicy{interruptions: 8}, false},
		"hand-backs are free":             {times(50, handedBack), retryPolicy{handBacks: 50}, true},
		"so are those after progress":     {times(50, handedBackAfterProgress), retryPolicy{}, true},
		"progress starts both runs again": {
			[]outcome{noProgress, handedBack, progressed}, retryPolicy{interruptions: 2}, true,
		},
		"so does progress that is handed back": {
			[]outcome{noProgress, handedBack, handedBackAfterProgress}, retryPolicy{interruptions: 1}, true,
		},
		"a hand-back does not excuse earlier attempts": {
			append(times(3, noProgress), handedBack, noProgress), retryPolicy{interruptions: 4, withoutProgress: 4}, false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var policy retryPolicy
			f := New(testID, 100, &events.Request{})
			for i, o := range c.outcomes {
				policy = policy.after(o)
				f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: i + 1}})
				for _, delta := range attemptWith(o) {
					f.Apply(&delta)
				}
			}
			require.Equal(t, c.want, policy)
			require.Equal(t, c.retried, policy.allowsRetry(rules))

			require.Equal(t, c.retried, !f.State().Status.Ended())
			if c.retried {
				require.Equal(t, c.want.withoutProgress, f.AttemptsWithoutProgress())
				require.Equal(t, c.want.handBacks, f.HandBacks())
			}
		})
	}
}

func runAttempt(f *Fold, deltas ...events.Delta) {
	f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: f.State().Attempt}})
	for _, delta := range deltas {
		f.Apply(&delta)
	}
}

func TestRetryPolicy(t *testing.T) {
	type attempt = []events.Delta
	closing := func(how string) events.Delta { return events.Delta{Kind: events.KindClose, Text: how} }
	var (
		fault     = events.Delta{Kind: events.KindError, Problem: &events.Problem{Message: "out of memory"}}
		callStart = events.Delta{Kind: events.KindCall, Call: &events.CallHead{Name: "f"}, Text: `{"a":"`}
		broken    = closing(events.CloseBroken)

		progress    = attemptWith(progressed)
		crash       = attemptWith(crashed)
		lost        = attempt{{Kind: events.KindLost}}
		hungUp      = attempt{closing(events.CloseEOF)}
		failed      = attempt{fault, closing(events.CloseEOF)}
		excused     = attempt{fault, {Kind: events.KindClose, Text: events.CloseReleased, Reason: events.ReleasedEngineFault}}
		buffered    = attempt{{Kind: events.KindText, Text: "x"}, broken}
		beginsCall  = attempt{callStart, broken}
		extendsCall = attempt{{Kind: events.KindCall, Call: &events.CallHead{}, Text: "b"}, broken}
		emptyCall   = attempt{{Kind: events.KindCall, Call: &events.CallHead{}}, broken}
	)
	times := func(n int, a attempt) []attempt { return slices.Repeat([]attempt{a}, n) }
	const connectionLost = "The connection to the engine was lost before the model had finished. "
	for name, c := range map[string]struct {
		attempts                   []attempt
		withoutProgress, handBacks int
		failure                    string
	}{
		"progress is free": {attempts: times(100, progress)},
		"three errors":     {attempts: times(3, failed), withoutProgress: 3},
		"four errors":      {attempts: times(4, failed), failure: "out of memory. That was the last of 4 attempts."},
		"three stalls":     {attempts: times(3, attemptWith(noProgress)), withoutProgress: 3},
		"two crashes":      {attempts: times(2, crash), withoutProgress: 2},
		"two kinds of crash": {
			attempts: []attempt{crash, hungUp, crash}, failure: connectionLost + "That was the last of 3 attempts.",
		},
		"lost workers are counted apart": {attempts: append(times(9, lost), crash, crash), withoutProgress: 2},
		"ten lost workers": {
			attempts: times(10, lost), failure: "The worker was lost before the model had finished. That was the last of 10 attempts.",
		},
		"crashes beside an error": {attempts: []attempt{crash, failed, crash}, withoutProgress: 3},
		"progress between":        {attempts: []attempt{crash, crash, progress, crash, crash}, withoutProgress: 2},
		"released after an error": {attempts: times(50, excused), handBacks: 50},
		"a release excuses no earlier crash": {
			attempts: []attempt{crash, crash, excused, crash}, failure: connectionLost + "That was the last of 4 attempts.",
		},
		"text that may start a stop sequence": {attempts: append([]attempt{progress}, times(10, buffered)...)},
		"a withheld call that is kept":        {attempts: append([]attempt{progress, beginsCall}, times(10, extendsCall)...)},
		"a withheld call that is dropped":     {attempts: times(3, beginsCall), failure: connectionLost + "That was the last of 3 attempts."},
		"empty fragments": {
			attempts: append([]attempt{progress, beginsCall}, times(3, emptyCall)...), failure: connectionLost + "That was the last of 5 attempts.",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := begin(t, Newest, &events.Request{WholeCalls: true, Stop: []string{strings.Repeat("x", 20)}})
			for _, deltas := range c.attempts {
				require.False(t, f.State().Status.Ended())
				runAttempt(f, deltas...)
			}
			if c.failure != "" {
				require.Equal(t, &events.ResponseError{Code: events.CodeServerError, Message: c.failure}, f.Response().Error)
				return
			}
			require.Equal(t, len(c.attempts)+1, f.State().Attempt)
			require.Equal(t, c.withoutProgress, f.AttemptsWithoutProgress())
			require.Equal(t, c.handBacks, f.HandBacks())
		})
	}
}

// Copying the output at each pause would make twice the pauses allocate four times as much.
func TestPausesCostLinearWork(t *testing.T) {
	text := events.Delta{Kind: events.KindText, Text: strings.Repeat("word ", 20), TokenIDs: make([]int, 20)}
	paused := events.Delta{Kind: events.KindClose, Text: events.CloseReleased, Reason: events.ReleasedPaused}
	allocated := func(pauses int) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f := begin(t, Newest, &events.Request{})
		for range pauses {
			runAttempt(f, text, paused)
			runAttempt(f, paused)
			f.Take()
		}
		runtime.ReadMemStats(&after)
		require.Len(t, f.Resume().Text, pauses*len(text.Text))
		require.Len(t, f.Resume().Transcript.TokenIDs, pauses*len(text.TokenIDs))
		return after.TotalAlloc - before.TotalAlloc
	}
	require.Less(t, allocated(4000), 3*allocated(2000))
}
