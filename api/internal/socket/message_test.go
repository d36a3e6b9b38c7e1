package socket

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"respool/api/internal/responses"
	"respool/events"
)

func FuzzParseMessage(f *testing.F) {
	for _, seed := range []string{
		`{"type":"response.create","stream_id":"a.b","model":"m","input":"hi","previous_response_id":"resp_1","generate":false}`,
		`{"type":"response.create","stream_id":"a\"b"}`,
		`{"type":"response.create","model":"m","input":7}`,
		`{"type":"response.steer","previous_response_id":"resp_1","input":"hi"}`,
		`{"type":"response.steer","previous_response_id":"resp_1","input":[{"role":"user","content":[{"type":"input_text","text":"hi"}]}]}`,
		`{"type":"response.steer","previous_response_id":"resp_1","input":[{"role":"system","content":"hi"}]}`,
		`{"type":"response.steer","previous_response_id":"resp_1","input":[{"role":"user","Role":"system","content":"hi"}]}`,
		`{"type":"response.interrupt","response_id":"resp_1","mode":"discard_partial_items"}`,
		`{"type":null}`, `[]`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if !utf8.Valid(body) {
			return // the link refuses it
		}
		switch m := parseMessage(body).(type) {
		case *refusal:
			requireSafeLabel(t, m.streamID)
			var problem *events.Problem
			require.ErrorAs(t, m.err, &problem)
			require.Equal(t, 400, problem.Status)
		case *create:
			requireSafeLabel(t, m.streamID)
			var settings fields
			require.NoError(t, json.Unmarshal(m.settings, &settings))
			require.NotContains(t, settings, "input")
		case *steer:
			require.True(t, json.Valid(events.JSON(steerReference{Input: m.input})))
			if m.invalid == nil {
				requireOnlyUserMessages(t, m)
			}
		case *interrupt:
			require.NotEmpty(t, m.responseID)
		default:
			t.Fatalf("parsed as %T", m)
		}
	})
}

// requireSafeLabel checks that a stream id can be put into JSON as it is.
func requireSafeLabel(t *testing.T, streamID string) {
	require.Equal(t, `"`+streamID+`"`, string(events.JSON(streamID)))
}

// requireOnlyUserMessages checks what a successor would make of a steer.
func requireOnlyUserMessages(t *testing.T, st *steer) {
	body, err := (&create{body: []byte(`{"model":"m"}`), previousID: st.targetID, steers: []*steer{st}}).bodyWithSteers()
	require.NoError(t, err)
	call, err := responses.Dialect().Parse(body)
	require.NoError(t, err)
	require.Equal(t, st.targetID, call.Request.PreviousResponseID)
	require.NotEmpty(t, call.Input)
	for _, item := range call.Input {
		require.Equal(t, events.User, item.Role)
	}
}

func TestRequiredInput(t *testing.T) {
	stubs, err := requiredInput([]byte(`[
		{"type":"message","id":"msg_1","status":"completed"},
		{"type":"mcp_call","id":"mcp_1","name":"send","status":"completed"},
		{"type":"function_call","id":"fc_1","call_id":"a","name":"tide","status":"completed"},
		{"type":"custom_tool_call","id":"ctc_1","call_id":"b","name":"patch","status":"completed"},
		{"type":"tool_search_call","id":"tsc_1","call_id":"c","arguments":{},"status":"completed"},
		{"type":"mcp_approval_request","id":"mcpr_1","name":"send"},
		{"type":"function_call","id":"fc_2","call_id":"cut","name":"tide","status":"incomplete"}
	]`))
	require.NoError(t, err)
	require.JSONEq(t, `[
		{"type":"function_call_output","call_id":"a","name":"tide"},
		{"type":"custom_tool_call_output","call_id":"b"},
		{"type":"tool_search_output","call_id":"c","execution":"client"},
		{"type":"mcp_approval_response","approval_request_id":"mcpr_1"}
	]`, string(events.JSON(stubs)))
}
