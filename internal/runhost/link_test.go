package runhost

import (
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/bus"
	"respool/internal/protocol/uplink"
	"respool/internal/testkit"
)

func TestMain(m *testing.M) { os.Exit(testkit.Run(m)) }

const (
	tokenBytes = 16 << 10
	// tokens are enough to fill the backlog twice.
	tokens = 2 * uplink.BacklogLimit / tokenBytes
)

// A stalledRun is a run on real NATS whose engine has more to say than its
// backlog takes. The test stands in for the projector, which has not answered yet.
type stalledRun struct {
	*Run
	projector *bus.Bus
	frames    chan *bus.Frame
	// engineDone closes when the last send has returned.
	engineDone chan struct{}
}

func token(number int) string { return strings.Repeat(string(rune('a'+number%26)), tokenBytes) }

func stallRun(t *testing.T) *stalledRun {
	namespace := testkit.Name()
	s := &stalledRun{projector: testkit.Bus(t, namespace), frames: make(chan *bus.Frame, 1000), engineDone: make(chan struct{})}
	t.Cleanup(s.projector.ServePartition(0, func(frame *bus.Frame) { s.frames <- frame }, nil, nil).Cancel)
	l := openLink(testkit.Bus(t, namespace), 0)
	t.Cleanup(l.close)
	s.Run = l.open(events.Job{ResponseID: "r", Attempt: 1})

	var sent atomic.Int64
	go func() {
		defer close(s.engineDone)
		for number := range tokens {
			s.Send(events.Delta{Kind: events.KindText, Text: token(number)})
			sent.Add(1)
		}
	}()
	testkit.Until(t, "the backlog is full", func() bool { return s.mustWait() })
	// Two further heartbeats give an engine that does not wait the time to show it.
	for range len(s.frames) + 2 {
		require.Zero(t, testkit.Receive(t, "a frame", s.frames).Runs[0].From)
	}
	require.EqualValues(t, uplink.BacklogLimit/tokenBytes-1, sent.Load())
	return s
}

func TestAFullBacklogMakesTheEngineWaitAndLosesNothing(t *testing.T) {
	t.Parallel()
	s := stallRun(t)
	for received := 0; received < tokens; {
		frame := testkit.Receive(t, "a frame", s.frames)
		run := frame.Runs[0]
		require.LessOrEqual(t, run.From, received)
		for i, delta := range run.Deltas {
			require.True(t, delta.Text == token(run.From+i), "delta %d is another", run.From+i)
		}
		received = max(received, run.From+len(run.Deltas))
		s.projector.Answer(frame.ReplyTo, []events.Ack{{Run: run.Run, Next: received}})
	}
	testkit.Receive(t, "the engine's last token", s.engineDone)
}

func TestAStopFreesAnEngineThatWaitsForRoom(t *testing.T) {
	t.Parallel()
	s := stallRun(t)
	s.projector.Answer(testkit.Receive(t, "a frame", s.frames).ReplyTo, []events.Ack{{Run: s.ID, Stop: true}})
	testkit.Receive(t, "the engine's last token", s.engineDone)
	require.Error(t, s.Stopped.Err())
}

func TestClosingTheLinkFreesAnEngineThatWaitsForRoom(t *testing.T) {
	t.Parallel()
	s := stallRun(t)
	s.link.close()
	testkit.Receive(t, "the engine's last token", s.engineDone)
}
