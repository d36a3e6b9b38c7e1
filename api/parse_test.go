package api

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/api/internal/chat"
	"respool/api/internal/messages"
	"respool/api/internal/responses"
	"respool/events"
)

// FuzzParse checks that every dialect either refuses a body as the caller's mistake, or makes a prompt that can be stored.
func FuzzParse(f *testing.F) {
	f.Add(`{"model":"m","tool_choice":{"type":"tool_search"},"tools":[{"type":"tool_search","execution":"client"}],"input":[
		{"type":"additional_tools","tools":[{"type":"namespace","name":"n","tools":[{"type":"custom","name":"c"}]}]},
		{"type":"configuration_update","reasoning":{"effort":"low"},"tools":{"add":[{"reference":{"type":"namespace","name":"n"}}]}},
		{"type":"tool_search_call","call_id":"s","arguments":{"q":1}},{"type":"tool_search_output","call_id":"s","tools":[]},
		{"type":"function_call_output","output":[]},{"type":"clock_call_output","output":"now"},
		{"type":"agent_message","author":"a","content":[{"type":"encrypted_content","encrypted_content":"x"}]}]}`)
	f.Add(`{"model":"m","max_tokens":0,"tools":[{"name":"t","defer_loading":true}],"messages":[
		{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":[{"type":"tool_reference","tool_name":"t"},
			{"type":"document","title":"d","source":{"type":"content","content":"x"}}]}]},
		{"role":"system","clear_at":"never","content":[{"type":"tool_removal","tool":{"type":"tool_reference","name":"t"}}]}]}`)
	f.Add(`{"model":"m","messages":[{"role":"system","tools":[{"function":{"name":"t"}}]},
		{"role":"tool","tool_call_id":"a","content":[{"type":"tool_reference","name":"t"}]}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		for _, parse := range []parser{responses.Dialect().Parse, chat.Dialect().Parse, messages.Dialect().Parse} {
			var prompt events.Prompt
			call, err := parse([]byte(body))
			if err == nil {
				// The items take the way of a history, which has been stored.
				require.NoError(t, events.Decode(events.Encode(call.Input), &prompt.Items))
				prompt.Request = call.Request
				err = call.Settle(&prompt)
			}
			if problem, refused := errors.AsType[*events.Problem](err); refused {
				require.Equal(t, 400, problem.Status)
				continue
			}
			require.NoError(t, err)
			_, err = events.DecodePrompt(events.Encode(prompt))
			require.NoError(t, err)
		}
	})
}
