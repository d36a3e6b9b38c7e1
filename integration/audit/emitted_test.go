package audit

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/audit"
	"respool/events"
	"respool/integration/internal/rig"
)

func requireNoError(t *testing.T, what string, body []byte) {
	t.Helper()
	summary, err := audit.CheckFile(bytes.NewReader(body), func(f audit.Finding) {
		assert.Equal(t, audit.Warning, f.Severity, "%s: %+v\n%s", what, f, body)
		assert.NotEqual(t, "unrecognised", f.Code, "%s: %+v", what, f)
	})
	require.NoError(t, err, "%s: %s", what, body)
	require.NotEmpty(t, summary.Replies)
}

func TestAllThatAServerSendsPassesTheFileCheck(t *testing.T) {
	t.Parallel()
	server, fleet := serve(t, play(nil), "--heartbeat", "5ms")
	const messages = `{"model":"scripted","max_tokens":99,"messages":[{"role":"user","content":%q}],"stream":%t%s}`
	var all []byte
	check := func(method, path, body string) {
		reply := server.Do(method, path, body).Body
		requireNoError(t, path+" "+body, reply)
		all = append(all, reply...)
	}
	for _, input := range []string{"hi", "cut", "call", "length", "break", "refuse"} {
		for _, stream := range []bool{false, true} {
			check(http.MethodPost, "/v1/responses", rig.Ask(input, tide, fmt.Sprint(`"stream":`, stream)))
			check(http.MethodPost, "/v1/messages", fmt.Sprintf(messages, input, stream, ""))
			check(http.MethodPost, "/v1/chat/completions", fmt.Sprintf(messages, input, stream, `,"n":2,"stream_options":{"include_usage":true}`))
		}
	}
	requireNoError(t, "all in one file", all)

	ended := server.Stream(rig.Ask("cut", tide, streamed))
	ended.End()
	for after := range len(ended.Seen) {
		check(http.MethodGet, fmt.Sprintf("/v1/responses/%s?stream=true&starting_after=%d", ended.ID(), after), "")
	}

	check(http.MethodPost, "/v1/responses", rig.Ask("hi", background))
	running := server.Stream(rig.Ask("wait", streamed, background)).Until(events.TextDelta).ID()
	check(http.MethodGet, "/v1/responses/"+running, "")
	check(http.MethodGet, "/v1/responses?limit=100", "")
	check(http.MethodPost, "/v1/responses/"+running+"/cancel", "")
	check(http.MethodGet, "/v1/responses/"+running+"?stream=true", "")
	check(http.MethodDelete, "/v1/responses/"+running, "")
	check(http.MethodGet, "/v1/responses/"+running, "")

	require.Zero(t, decode(t, fleet.Run("audit", "--json"), 0).Summary.Errors)
}

func TestTheFileCommand(t *testing.T) {
	t.Parallel()
	out := decode(t, rig.Run(t, "", "audit", "--json", "--file", rig.Fixture(t, "engines/llama-responses-cut.sse")), 1)
	require.Equal(t, []string{"error short_call 2: completed -> incomplete"}, outline(out.Findings))

	honest, err := os.ReadFile(rig.Fixture(t, "engines/llama-chat-cut-call.sse"))
	require.NoError(t, err)
	require.Equal(t, rig.Result{Stdout: "Checked 1 chat stream: clean.\n"}, rig.Run(t, string(honest), "audit", "--file", "-"))

	hostile := strings.Replace(string(honest), `"id":"chatcmpl`, `"id":"\u001b[2J`, 1)
	result := rig.Run(t, hostile, "audit", "--file", "-")
	require.Equal(t, 1, result.Code)
	require.Contains(t, result.Stdout, `\x1b[2J`)
	require.NotContains(t, result.Stdout, "\x1b")
}
