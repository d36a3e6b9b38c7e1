package gpu

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/schedule"
)

func TestRetryAfter(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	date := func(fromNow time.Duration) []string { return []string{now.Add(fromNow).Format(http.TimeFormat)} }
	for _, c := range []struct {
		header http.Header
		want   time.Duration
	}{
		{http.Header{}, 0},
		{http.Header{"Retry-After": {"2"}}, 2 * time.Second},
		{http.Header{"Retry-After": {"0.5"}}, 500 * time.Millisecond},
		{http.Header{"Retry-After": {"1"}, "Retry-After-Ms": {"250"}}, 250 * time.Millisecond},
		{http.Header{"Retry-After": {"1e30"}}, maxRetryAfter},
		{http.Header{"Retry-After": {"-1"}}, 0},
		{http.Header{"Retry-After": {"NaN"}}, 0},
		{http.Header{"Retry-After": date(3 * time.Second), "Date": date(-time.Second)}, 3 * time.Second},
		{http.Header{"Retry-After": date(time.Hour + 3*time.Second), "Date": date(time.Hour)}, 3 * time.Second},
		{http.Header{"Retry-After": date(-time.Hour)}, 0},
	} {
		require.Equal(t, c.want, parseRetryAfter(c.header, now), c.header)
	}
}

func FuzzRetryAfter(f *testing.F) {
	f.Add("Inf", "1e-400", "Tue, 01 Jan 2030 12:00:00 GMT")
	f.Fuzz(func(t *testing.T, value, milliseconds, date string) {
		got := parseRetryAfter(http.Header{"Retry-After": {value}, "Retry-After-Ms": {milliseconds}, "Date": {date}}, time.Now())
		require.True(t, got >= 0 && got <= maxRetryAfter, got)
	})
}

func outcomeOf(e *scriptedEngine, kind string, prompt *events.Prompt) schedule.Outcome {
	_, outcome := e.NewAttempt(events.Model{Name: "m", Engine: kind}, prompt, func(events.Delta) {}, nil, AttemptOptions{}).Run(e.t.Context())
	return outcome
}

func TestNoRequestReachesAnEngineBeforeItsRetryAfter(t *testing.T) {
	t.Parallel()
	// The message is Ollama's own, for which Generate would wait.
	engine := newScriptedEngine(t, Config{}, routes{chatRoute: func(string) reply { return refusal(429, "server busy") }})
	engine.header = http.Header{"Retry-After": {"100"}}
	for range 2 {
		outcome := outcomeOf(engine, ollama, promptOf(t, ""))
		require.Equal(t, schedule.TurnedAway, outcome.Kind)
		require.Greater(t, outcome.RetryAfter, time.Minute)
	}
	require.Len(t, engine.requests(chatRoute), 1)
}

func TestOnlyASetUpFaultMakesAFailureToContinueTheEngines(t *testing.T) {
	t.Parallel()
	prompt := promptOf(t, "")
	segments := []events.Segment{{Kind: events.KindText, Text: "One"}}
	prompt.Resume = &events.Resume{Tokens: 1, Transcript: &events.Transcript{Engine: vLLM, Model: "m", Segments: segments}}
	differs := newScriptedEngine(t, Config{}, routes{chatRoute: always(stream("text:Two", "finish:stop").body)})
	require.Equal(t, schedule.Outcome{}, outcomeOf(differs, vLLM, prompt))
	hasNoRoutes := newScriptedEngine(t, Config{}, nil)
	require.Equal(t, schedule.Outcome{Kind: schedule.SetUpFault, Reason: "HTTP 404"}, outcomeOf(hasNoRoutes, vLLM, prompt))
}
