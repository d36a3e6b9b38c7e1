package writer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestCommitGap(t *testing.T) {
	for running, want := range map[int]time.Duration{
		0: 0, 4: 0, 5: 250 * time.Microsecond, 12: 2 * time.Millisecond, 16: 3 * time.Millisecond, 1000: 3 * time.Millisecond,
	} {
		require.Equal(t, want, commitGap(running), "%d running", running)
	}
}

func TestStartDelay(t *testing.T) {
	for running, want := range map[int]time.Duration{1: 2 * time.Millisecond, 12: 10 * time.Millisecond, 1000: 14 * time.Millisecond} {
		require.Equal(t, want, startDelay(running), "%d running", running)
	}
}

func TestMergeText(t *testing.T) {
	text, thought := events.Delta{Kind: events.KindText}, events.Delta{Kind: events.KindReasoning}
	refusal, call := events.Delta{Kind: events.KindRefusal}, events.Delta{Kind: events.KindCall}
	scored := events.Delta{Kind: events.KindText, Logprobs: []events.Logprob{{}}}
	marked := events.Delta{Kind: events.KindText, RunsOn: true}
	for _, c := range []struct {
		name    string
		running int
		deltas  []events.Delta
		want    []bool
	}{
		{"below the threshold", 23, []events.Delta{text, text}, []bool{false, false}},
		{"at the threshold, the last never runs on", 24, []events.Delta{text, text, text}, []bool{true, true, false}},
		{"kinds stay apart", 24, []events.Delta{thought, thought, text, text}, []bool{true, false, true, false}},
		{"calls and refusals are not merged", 24, []events.Delta{call, call, refusal, refusal}, []bool{false, false, false, false}},
		{"logprobs end an event", 24, []events.Delta{text, scored, text}, []bool{true, false, false}},
		{"a worker's own mark is dropped", 1, []events.Delta{marked, marked}, []bool{false, false}},
	} {
		mergeText(c.deltas, c.running)
		var got []bool
		for _, delta := range c.deltas {
			got = append(got, delta.RunsOn)
		}
		require.Equal(t, c.want, got, c.name)
	}
}

func TestEndingBudget(t *testing.T) {
	for _, c := range []struct {
		name         string
		spent, bytes int
		postponed    time.Duration
		want         bool
	}{
		{"the first ending goes in, whatever its size", 0, 32 << 20, 0, true},
		{"so does one that finds any room", 128<<10 - 1, 1 << 20, 0, true},
		{"with none, even an empty one waits", 128 << 10, 0, 0, false},
		{"and goes on waiting", 128 << 10, 1, time.Second - 1, false},
		{"for a second at most", 128 << 10, 1, time.Second, true},
	} {
		budget := endingBudget{spentBytes: c.spent}
		require.Equal(t, c.want, budget.admit(c.bytes, c.postponed), c.name)
		if c.want {
			c.spent += c.bytes
		}
		require.Equal(t, c.spent, budget.spentBytes, c.name)
	}
}

func TestDelaysOfAFurtherAttempt(t *testing.T) {
	for failures, want := range map[int]time.Duration{0: 0, 1: 250 * time.Millisecond, 4: 2 * time.Second, 500: 2 * time.Second} {
		require.Equal(t, want, delayAfterFailures(failures), "%d failures", failures)
	}
	for handBacks, want := range map[int]time.Duration{0: 0, 2: 0, 3: 250 * time.Millisecond, 500: 2 * time.Second} {
		require.Equal(t, want, delayAfterHandBacks(handBacks), "%d hand-backs", handBacks)
	}
}

func TestDropFolded(t *testing.T) {
	deltas := []events.Delta{{Text: "5"}, {Text: "6"}, {Text: "7"}}
	for next, want := range map[int][]events.Delta{5: deltas, 6: deltas[1:], 8: {}, 20: {}} {
		require.Equal(t, want, dropFolded(&events.RunFrame{From: 5, Deltas: deltas}, next), "next is %d", next)
	}
}

func TestABatchIsBoundedByItsDeltasAndTheInboxByItsMessages(t *testing.T) {
	w := New(Config{})
	large := Message{Frame: &Frame{Runs: []events.RunFrame{{Deltas: make([]events.Delta, batchDeltas/2)}}}}
	w.Receive(large)
	w.Receive(large)
	for range InboxSize + 5 {
		w.Receive(Message{Notice: &events.Notice{}})
	}
	require.Len(t, w.inbox.take(), 2)
	require.Equal(t, InboxSize-2, w.inbox.len())
}

func TestAnInboxFullOfLargeFramesStillTakesSmallOnes(t *testing.T) {
	frameOf := func(textBytes int) Message {
		return Message{Frame: &Frame{Runs: []events.RunFrame{{Deltas: []events.Delta{{Text: string(make([]byte, textBytes))}}}}}}
	}
	w := New(Config{})
	large := frameOf(batchTextBytes)
	for range 100 {
		w.Receive(large)
	}
	require.Equal(t, inboxBytes/batchTextBytes, w.inbox.len())
	w.Receive(frameOf(5))
	require.Equal(t, inboxBytes/batchTextBytes+1, w.inbox.len())
	for w.inbox.len() > 0 {
		require.Len(t, w.inbox.take(), 1)
	}
	require.Zero(t, w.inbox.bytes)
}
