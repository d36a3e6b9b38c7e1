package fold

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/chatstream"
)

// foldCapture folds a stream that a real engine sent.
func foldCapture(t *testing.T, name string, request *events.Request) *events.Response {
	stream, err := os.ReadFile("../../testdata/engines/" + name + ".sse")
	require.NoError(t, err)
	f := begin(t, Newest, request)
	f.Apply(&events.Delta{Kind: events.KindStart, Start: &events.Start{Attempt: 1, Final: true}})
	closed := chatstream.Read(bytes.NewReader(stream), func(d events.Delta) { f.Apply(&d) })
	f.Apply(&events.Delta{Kind: events.KindClose, Text: closed})
	return f.Response()
}

// In each capture, a budget of 23 tokens cuts the second of two calls of get_tide.
func TestACutSecondCallIsIncompleteOnEveryEngine(t *testing.T) {
	for engine, wholeCalls := range map[string]int{"ollama": 0, "vllm-mlx": 0, "mlx-lm": 0, "sglang": 1} {
		r := foldCapture(t, engine+"-two-second-call-cut", &events.Request{MaxOutputTokens: new(23), WholeCalls: true})
		require.Equal(t, events.Incomplete, r.Status, engine)
		require.Equal(t, events.ReasonMaxOutputTokens, r.IncompleteDetails.Reason, engine)

		// Only SGLang shows that a second call began, and so that the first one had ended.
		calls := r.Output[2:]
		require.Len(t, calls, wholeCalls, engine)
		for _, call := range calls {
			require.JSONEq(t, `{"port":"Brest"}`, call.Arguments)
		}
	}
}

func TestAStopSequenceThatTheEngineLeavesInIsTakenOut(t *testing.T) {
	r := foldCapture(t, "vllm-mlx-stop", &events.Request{Stop: []string{" is"}})
	require.Equal(t, events.Completed, r.Status)
	require.Equal(t, "The capital of France", r.Output[0].Text())
	require.Equal(t, " is", r.StopSequence)
	require.Equal(t, []int{42, 5}, []int{r.Usage.InputTokens, r.Usage.OutputTokens})
}
