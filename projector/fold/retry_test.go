package fold

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/foldversion"
)

// attemptWith returns the deltas, after the start, of an attempt that has this outcome.
func attemptWith(o outcome) []events.Delta {
	text := events.Delta{Kind: events.KindText, Text: "a"}
	broken := events.Delta{Kind: events.KindClose, Text: events.CloseBroken}
	released := events.Delta{Kind: events.KindClose, Text: events.CloseReleased}
	return map[outcome][]events.Delta{
		progressed:              {text, broken},
		noProgress:              {broken},
		handedBack:              {released},
		handedBackAfterProgress: {text, released},
	}[o]
}

func TestRetryPolicy(t *testing.T) {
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
