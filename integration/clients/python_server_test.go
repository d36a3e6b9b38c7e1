//go:build clients

package clients

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

// startHarbour runs the MCP server of python/harbour_server.py, and returns its URL and the lines that it prints.
func startHarbour(t *testing.T) (string, <-chan string) {
	p := python("harbour_server")
	cmd := exec.CommandContext(t.Context(), p[0], p[1:]...)
	cmd.Env, cmd.Stderr = []string{}, os.Stderr
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it

	printed := make(chan string, 100)
	go func() {
		defer close(printed)
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			printed <- lines.Text()
		}
	}()
	port := testkit.Receive(t, "the MCP server's port", printed)
	require.NotEmpty(t, port, "the MCP server did not start")
	return "http://127.0.0.1:" + port, printed
}

func useHarbour(_ *engine, call *testkit.Call) {
	switch outputs := results(call); {
	case outputs != nil:
		call.Say(strings.Join(outputs, "|"))
		call.Finish("stop", 1)
		return
	case call.Last("user") == "look":
		call.ToolCall(0, "harbour__tide", `{"port":"Brest"}`)
		call.ToolCall(1, "harbour__chart", `{}`)
		call.ToolCall(2, "harbour__tide", `{"port":"Bern"}`)
	default:
		call.ToolCall(0, "harbour__moor", fmt.Sprintf(`{"boat":%q}`, call.Last("user")))
	}
	call.Finish("tool_calls", 9)
}

func TestHostedToolsOnAServerOfThePythonSDK(t *testing.T) {
	t.Parallel()
	harbour, printed := startHarbour(t)
	fleet := rig.NewFleet(t)
	serve := fleet.Start("serve", "--engine", newEngine(t, useHarbour).URL, "--mcp-allow", harbour)

	// Starlette redirects the path that ends in a slash.
	for name, path := range map[string]string{"stateless": "/mcp", "sessions": "/mcp?old", "legacy": "/sse", "redirected": "/mcp/"} {
		t.Run(name, func(t *testing.T) {
			client := serve.For(t)
			tools := fmt.Sprintf(`"tools":[{"type":"mcp","server_label":"harbour","server_url":%q,"require_approval":"never"}]`, harbour+path)

			response := client.Stream(rig.Ask("look", tools, `"stream":true`)).End()
			require.Equal(t, events.Completed, response.Status, "%+v", response.Error)
			tide := response.Output[0].MCP.Tools[0]
			assert.True(t, tide.IsReadOnly())
			assert.Regexp(t, `"port":.*"days":`, string(tide.InputSchema), "the parameters should keep their order")
			assert.Regexp(t, `^06:12 for 1 day\|\[Left out: image image/png\]\|Error: .*no tide table for Bern$`, response.Output[4].Text())

			id := client.Create(rig.Ask(name, tools, `"background":true`)).ID
			require.Equal(t, "began "+name, testkit.Receive(t, "the call", printed))
			rig.OK[*events.Response](client, http.MethodPost, "/v1/responses/"+id+"/cancel", "")
			require.Equal(t, "cancelled "+name, testkit.Receive(t, "the tool's cancel", printed))
		})
	}
	audit := fleet.Run("audit")
	require.Zero(t, audit.Code, "%s%s", audit.Stdout, audit.Stderr)
}
