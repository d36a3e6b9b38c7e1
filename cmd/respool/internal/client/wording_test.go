package client

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestRoot(t *testing.T) {
	for given, want := range map[string]string{
		"127.0.0.1:8700":                     DefaultURL,
		":8700":                              DefaultURL,
		" http://127.0.0.1:8700/v1/ ":        DefaultURL,
		"HTTP://127.0.0.1:8700/v1/responses": DefaultURL,
		"http://127.0.0.1:8700/console#/x":   DefaultURL,
		"https://[::1]/llm/v1":               "https://[::1]/llm",
		"":                                   "",
		"8700":                               "",
		"ftp://localhost":                    "",
		"http://u:hunter2@localhost":         "",
	} {
		got, err := root(given)
		require.Equal(t, want, got, given)
		if want == "" {
			require.ErrorContains(t, err, "--url")
			require.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestCommandLine(t *testing.T) {
	require.Equal(t, "respool tail x", CommandLine("respool", DefaultURL, "tail", "x"))
	require.Equal(t, `'/my bin/respool' ask 'it'\''s $5' --url 'http://[::1]:1'`,
		CommandLine("/my bin/respool", "http://[::1]:1", "ask", "it's $5"))
}

func TestPrompt(t *testing.T) {
	for _, c := range []struct{ words, input, want, refusal string }{
		{words: "what is 5 - 3", input: "unread", want: "what is 5 - 3"},
		{input: "\ufeffline\n", want: "line\n"},
		{input: "\xff\xfeh\x00\xe9\x00", want: "hé"},
		{words: "-", input: "text", want: "text"},
		{words: "Review: -", input: "text", want: "Review:\n\ntext"},
		{input: " \n", refusal: "give a prompt"},
		{input: "caf\xe9", refusal: "not UTF-8"},
	} {
		got, err := prompt(t.Context(), strings.Fields(c.words), strings.NewReader(c.input), nil)
		require.Equal(t, c.want, got)
		if c.refusal != "" {
			require.ErrorContains(t, err, c.refusal)
		}
	}
}

func TestEscapingLeavesProseAlone(t *testing.T) {
	prose := "tab\t\"é\" \\n 潮\u00a0\U0001f469\u200d\U0001f52c\n"
	require.Equal(t, prose, escapeControls(prose))
	require.Equal(t, `\x1b[2J\r\b\x00\x7f\u009b\u202e`+"\ufffd", escapeControls("\x1b[2J\r\b\x00\x7f\u009b\u202e\x9b"))
}

func TestOneScreenForBothStreams(t *testing.T) {
	var both bytes.Buffer
	s := &screen{answer: &both, notes: &both}
	for _, event := range []events.Payload{
		{Type: events.ReasoningDelta, Delta: "\nhm"},
		{Type: events.ReasoningDelta, Delta: "m\x1b"},
		{Type: events.TextDelta, Delta: "one"},
		{Type: events.RefusalDelta, Delta: " no"},
		{Type: events.ItemDone, Item: &events.Item{Type: events.FunctionCall, Status: events.Completed, Name: "tide", Arguments: "{\n}"}},
		{Type: events.ItemDone, Item: &events.Item{Type: events.FunctionCall, Status: events.Incomplete, Name: "cut"}},
	} {
		require.NoError(t, s.show(&event))
	}
	require.Equal(t, "thinking: hmm\\x1b\n\none no\ncall: tide {\\n}\n", both.String())
}

func TestStatusLine(t *testing.T) {
	cut := []events.Item{
		{Type: events.Message, Status: events.Incomplete},
		{Type: events.FunctionCall, Name: "tide", Status: events.Incomplete},
	}
	limit := &events.IncompleteDetails{Reason: events.ReasonMaxOutputTokens}
	for want, response := range map[string]events.Response{
		"cancelled": {Status: events.Cancelled, Output: cut[:1]},
		"incomplete: the call to tide was cut short and must not be run": {Status: events.Incomplete, Output: cut},
		"incomplete: it reached its token limit of 5 (max_output_tokens)": {
			Status: events.Incomplete, IncompleteDetails: limit, MaxOutputTokens: new(5), Usage: &events.Usage{OutputTokens: 5},
		},
		"incomplete: it reached a limit of the engine's, such as the end of the context (max_output_tokens)": {
			Status: events.Incomplete, IncompleteDetails: limit, MaxOutputTokens: new(5), Usage: &events.Usage{OutputTokens: 2},
		},
		"incomplete: the engine's content filter stopped it (content_filter)": {
			Status: events.Incomplete, IncompleteDetails: &events.IncompleteDetails{Reason: events.ReasonContentFilter},
		},
		"failed: It broke (server_error); the call to tide was cut short and must not be run": {
			Status: events.Failed, Error: &events.ResponseError{Code: events.CodeServerError, Message: "It broke."}, Output: cut,
		},
	} {
		require.Equal(t, want, statusLine(&response))
	}
}
