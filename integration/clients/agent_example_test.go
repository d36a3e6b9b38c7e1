//go:build clients

package clients

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// visitHarbour makes two calls of the example's task, and the third only when it is forced to.
// Its answers have the results that it has read.
func visitHarbour(_ *engine, call *testkit.Call) {
	steps := []step{{"harbour__book_berth", `{"boat": "Marie"}`}, {"harbour__read_tide", `{"port": "Brest"}`}}
	if done := len(results(call)); strings.HasPrefix(call.Last("user"), "Book") && done < len(steps) {
		streamToolCall(call, 0, steps[done].name, steps[done].arguments)
		call.Finish("tool_calls", 9)
		return
	}
	// Like a careless model, it would also pay again when it is told that the fee is paid.
	mayPayAgain := strings.Contains(call.Last("user"), "is paid") && strings.Contains(string(call.Body), `"tool_choice":"auto"`)
	if mayPayAgain || strings.Contains(string(call.Body), `"tool_choice":"required"`) {
		streamToolCall(call, 0, "harbour__pay_fee", `{"euros": 40}`)
		call.Finish("tool_calls", 9)
		return
	}
	for line := range strings.Lines(transcript(call)) {
		if result, isResult := strings.CutPrefix(line, "tool: "); isResult {
			call.Say("[", strings.TrimSpace(result), "]")
		}
	}
	call.Finish("stop", 9)
}

func TestAgentExample(t *testing.T) {
	t.Parallel()
	serve := rig.NewFleet(t).Args("serve", "--engine", newEngine(t, visitHarbour).URL)
	result := slices.Concat(python("demo"), program{string(rig.Current())}, serve).run(t)
	require.Zero(t, result.Code, "%s%s", result.Stdout, result.Stderr)
	require.Empty(t, result.Stderr)
	t.Log(result.Stdout)

	// The agent's lines and the harbour's come from two threads, so only the order within each is fixed.
	linesOf := func(speaker string) (said string) {
		for line := range strings.Lines(result.Stdout) {
			if text, isOwn := strings.CutPrefix(line, speaker+":"); isOwn {
				said += strings.TrimLeft(text, " ")
			}
		}
		return said
	}
	require.Equal(t, `book_berth runs (run 1)
read_tide runs (run 1)
read_tide runs (run 2)
pay_fee runs (run 1)
in all, book_berth ran 1x, read_tide ran 2x, pay_fee ran 1x
`, linesOf("harbour"))
	require.Regexp(t, `^book_berth is completed. Berth 7 is booked for Marie.
read_tide is completed. High water at Brest is at 06:12.
\[Berth 7 .*\]\[High water .*\]
the response is completed.
pay_fee is incomplete.
the response is failed. The outcome of the call mcp_\w+, of the tool "pay_fee" .* is unknown.*
\[Berth 7 .*\]\[High water .*\]\[Error: The outcome is unknown.*\]
the response is completed.
$`, linesOf("agent"))
}
