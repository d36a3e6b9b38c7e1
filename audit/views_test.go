package audit_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/api"
	"respool/audit"
	"respool/events"
)

// An item that its own marker closed just before a cut is the hard case: it is
// completed, last, and in a response that is not.
func TestNoViewOfAGenerationCutAnywhereIsAnError(t *testing.T) {
	const request = `{"model":"m","max_tokens":4,"messages":[{"role":"user","content":"hi"}],` +
		`"tools":[{"type":"function","function":{"name":"tide"}}]}`
	for parser, tokens := range map[string][]string{
		"qwen3": {"<think>Hm.", "</think>", "Checking.", "<tool_call>", `{"name":"tide",`, `"arguments":{"a"`, `:1}}`, "</tool_call>"},
		"harmony": {
			"<|channel|>commentary<|message|>Checking.", "<|end|>",
			"<|start|>assistant<|channel|>commentary to=functions.tide<|message|>", `{'a': 1}`, "<|call|>",
		},
	} {
		capture := ""
		for count, token := range tokens {
			capture += fmt.Sprintf("data: {\"choices\":[{\"delta\":{\"content\":%s}}]}\n\n", events.JSON(token))
			for _, finish := range []string{"length", "stop", "abort", ""} {
				ending := fmt.Sprintf("data: {\"choices\":[{\"finish_reason\":%q}]}\n\ndata: [DONE]\n\n", finish)
				for view := range 6 {
					d := api.Derendering{
						Request: []byte(request), Capture: strings.NewReader(capture + ending), Parser: parser,
						As: []string{"responses", "chat", "messages"}[view/2], Stream: view%2 == 0,
					}
					reply, err := d.Run()
					require.NoError(t, err)
					_, err = audit.CheckFile(bytes.NewReader(reply.Body), func(f audit.Finding) {
						require.Equal(t, audit.Warning, f.Severity, "%s, %q after %d tokens: %+v\n%s", parser, finish, count+1, f, reply.Body)
					})
					require.NoError(t, err)
				}
			}
		}
	}
}
