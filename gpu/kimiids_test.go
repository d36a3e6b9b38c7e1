package gpu

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKimiCallsAreNumberedOverTheWholeHistory(t *testing.T) {
	call := func(id, name string) messageCall { return messageCall{ID: id, Function: calledFunction{Name: name}} }
	history := func(first, second, third string) []message {
		return []message{
			{Role: "assistant", Calls: []messageCall{call(first, "tide"), call(second, "clock")}},
			{Role: "tool", CallID: first},
			{Role: "tool", CallID: second},
			{Role: "user"},
			{Role: "assistant", Calls: []messageCall{call(third, "tide")}},
			{Role: "tool", CallID: third},
		}
	}
	messages := history("call_a", "call_b", "call_a")
	numberKimiCalls(messages)
	require.Equal(t, history("functions.tide:0", "functions.clock:1", "functions.tide:2"), messages)
}
