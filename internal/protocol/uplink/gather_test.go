package uplink

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

// generating returns a run for this prompt whose first output has been committed.
func generating(t *testing.T, l *Link, prompt *events.Prompt) *Run {
	run := l.Open(events.Job{}, 1)
	run.GatherFor(prompt)
	say(run, "first")
	require.Equal(t, "1@0:first", next(t, l, ample))
	reply(l, events.Ack{Run: 1, Next: 1})
	return run
}

func TestUnstreamedOutputWaitsForTheHeartbeatOrTheEnd(t *testing.T) {
	var l Link
	run := generating(t, &l, &events.Prompt{Unstreamed: true})
	say(run, "a", "b")
	require.Empty(t, next(t, &l, ample))
	l.Tick()
	require.Equal(t, "1@1:a,b", next(t, &l, ample))
	reply(&l, events.Ack{Run: 1, Next: 3})

	say(run, "c")
	require.Empty(t, next(t, &l, ample))
	run.Append(events.KindFinish, AppendPieces(nil, events.Delta{Kind: events.KindFinish, Text: "stop"}))
	require.Equal(t, "1@3:c,stop", next(t, &l, ample))
}

func TestWhichOutputGoesAtOnce(t *testing.T) {
	for name, c := range map[string]struct {
		prompt events.Prompt
		text   string
	}{
		"streamed":           {events.Prompt{}, "a"},
		"with a stop string": {events.Prompt{Unstreamed: true, Request: events.Request{Stop: []string{"x"}}}, "a"},
		"much of it":         {events.Prompt{Unstreamed: true}, strings.Repeat("a", gatherBytes)},
	} {
		var l Link
		say(generating(t, &l, &c.prompt), c.text)
		require.Equal(t, "1@1:"+c.text, next(t, &l, ample), name)
	}
}

func TestAGrantedStartIsSentAgainOnlyWithTheNextDelta(t *testing.T) {
	var l Link
	run := l.Open(events.Job{}, 1)
	say(run, "start")
	next(t, &l, ample)
	reply(&l, events.Ack{Run: 1, Prompt: []byte("prompt")})
	reply(&l, events.Ack{Run: 1, Next: 0})
	require.Empty(t, next(t, &l, ample))
	say(run, "a")
	require.Equal(t, "1@0:start,a", next(t, &l, ample))
}
