package uplink

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
)

var start = time.Unix(1_800_000_000, 0)

func say(run *Run, texts ...string) {
	for _, text := range texts {
		run.Append(events.KindText, AppendPieces(nil, events.Delta{Kind: events.KindText, Text: text}))
	}
}

// next describes the link's next frame as "run@from:text,text" for each run, or is empty if there is none.
func next(t *testing.T, l *Link, room int) string {
	frame, ok := l.NextFrame(start, nil, room)
	if !ok {
		return ""
	}
	runs, err := events.DecodeFrame(frame.Data)
	require.NoError(t, err)
	var parts []string
	for _, run := range runs {
		var texts []string
		for _, delta := range run.Deltas {
			texts = append(texts, delta.Text)
		}
		parts = append(parts, fmt.Sprintf("%d@%d:%s", run.Run, run.From, strings.Join(texts, ",")))
	}
	return strings.Join(parts, " ")
}

func reply(l *Link, acks ...events.Ack) []Update { return l.Receive(start, l.latestFrame, acks) }

const ample = 1 << 20

func TestOneFrameIsInFlightAndTheNextGathersWhatCameMeanwhile(t *testing.T) {
	var l Link
	run := l.Open(events.Job{}, 1)
	require.Empty(t, next(t, &l, ample))
	say(run, "a")
	require.Equal(t, "1@0:a", next(t, &l, ample))
	say(run, "b", "c")
	require.Empty(t, next(t, &l, ample))
	reply(&l, events.Ack{Run: 1, Next: 1})
	require.Equal(t, "1@1:b,c", next(t, &l, ample))
}

func TestAHeartbeatRepeatsWhatIsUnacknowledgedAndNamesIdleRuns(t *testing.T) {
	var l Link
	say(l.Open(events.Job{}, 1), "a", "b")
	l.Open(events.Job{}, 2) // it has no start yet, so it cannot be named
	next(t, &l, ample)
	l.Tick()
	require.Equal(t, "1@0:a,b", next(t, &l, ample))
	require.Equal(t, time.Second, l.Lag(start.Add(time.Second)))

	// The reply to the first frame counts, but does not release a third.
	l.Receive(start, 1, []events.Ack{{Run: 1, Next: 2}})
	require.False(t, l.MaySend())
	require.Zero(t, l.Lag(start.Add(time.Second)))
	l.Tick()
	require.Equal(t, "1@2:", next(t, &l, ample))
}

func TestARunIsGrantedOnceAndAGrantAcknowledgesNothing(t *testing.T) {
	var l Link
	say(l.Open(events.Job{}, 1), "a")
	say(l.Open(events.Job{}, 2), "b")
	next(t, &l, ample)
	grant := events.Ack{Run: 1, Prompt: []byte("prompt")}
	require.Equal(t, []Update{{Run: 1, Kind: Granted, Prompt: []byte("prompt")}}, reply(&l, grant))
	require.Empty(t, reply(&l, grant))
	require.False(t, l.MaySend())
	require.Equal(t, []Update{{Run: 2, Kind: GrantedWithoutPrompt}}, reply(&l, events.Ack{Run: 1, Next: 1}, events.Ack{Run: 2, Next: 1}))
	require.Empty(t, reply(&l, events.Ack{Run: 2, Prompt: []byte("late")}))
}

func TestStaleAndImpossibleAcknowledgementsDropNothing(t *testing.T) {
	var l Link
	say(l.Open(events.Job{}, 1), "a", "b", "c")
	next(t, &l, ample)
	reply(&l, events.Ack{Run: 1, Next: 2})
	require.Empty(t, reply(&l, events.Ack{Run: 1, Next: 1}, events.Ack{Run: 1, Next: 4}, events.Ack{Run: 9, Stop: true}))
	require.Equal(t, "1@2:c", next(t, &l, ample))
}

func TestAStoppedRunIsForgotten(t *testing.T) {
	var l Link
	run := l.Open(events.Job{}, 1)
	say(run, "a")
	next(t, &l, ample)
	require.Equal(t, []Update{{Run: 1, Kind: Stopped}}, reply(&l, events.Ack{Run: 1, Stop: true}, events.Ack{Run: 1, Stop: true}))
	say(run, strings.Repeat("x", 2*BacklogLimit))
	require.False(t, run.MustWait())
	l.Tick()
	require.Empty(t, next(t, &l, ample))
}

func TestARunThatAReplyLeavesOutWaitsForTheHeartbeat(t *testing.T) {
	var l Link
	answered := l.Open(events.Job{}, 1)
	say(answered, "a")
	say(l.Open(events.Job{}, 2), "b")
	next(t, &l, ample)
	reply(&l, events.Ack{Run: 1, Next: 1})
	require.Equal(t, time.Second, l.Lag(start.Add(time.Second)))
	say(answered, "c")
	require.Equal(t, "1@1:c", next(t, &l, ample))
	l.Tick()
	require.Equal(t, "1@1:c 2@0:b", next(t, &l, ample))
}

func TestFullFramesAreSharedAmongTheRuns(t *testing.T) {
	var l Link
	say(l.Open(events.Job{}, 1), "a", "b")
	say(l.Open(events.Job{}, 2), "c", "d")
	require.Equal(t, "1@0:a", next(t, &l, 1))
	reply(&l, events.Ack{Run: 1, Next: 1})
	require.Equal(t, "2@0:c", next(t, &l, 1))
}

func TestAFullBacklogHasRoomAgainOnceEnoughIsCommitted(t *testing.T) {
	var l Link
	run := l.Open(events.Job{}, 1)
	say(run, "a", "b")
	reply(&l, events.Ack{Run: 1, Next: 1})
	for !run.MustWait() {
		say(run, strings.Repeat("x", 1000))
	}
	require.InDelta(t, 4<<20, run.backlogBytes, 1003)
	require.Empty(t, reply(&l, events.Ack{Run: 1, Next: 2}), "three bytes are not enough")
	require.Equal(t, []Update{{Run: 1, Kind: HasRoom}}, reply(&l, events.Ack{Run: 1, Next: 3}))
	require.Empty(t, reply(&l, events.Ack{Run: 1, Next: 4}))
}

func TestPace(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name      string
		roundTrip time.Duration
		replies   int
		want      time.Duration
	}{
		{"no reply yet", 0, 0, 0},
		{"quick replies", 3 * ms, 200, 0},
		{"slow replies", 13 * ms, 200, 40 * ms},
		{"very slow replies", 100 * ms, 200, 150 * ms},
		{"one outage counts as one slow reply", time.Hour, 1, 63 * ms},
	} {
		var l Link
		say(l.Open(events.Job{}, 1), "a")
		for range c.replies {
			frame, _ := l.NextFrame(start, nil, ample)
			l.Receive(start.Add(c.roundTrip), frame.Number, []events.Ack{{Run: 1}})
		}
		require.Equal(t, c.want, l.Pace().Round(ms), c.name)
	}
}
