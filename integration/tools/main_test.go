// Package tools tests hosted MCP tools on the built binary, against real MCP servers and a scripted engine.
package tools

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

func TestMain(m *testing.M) { rig.Main(m) }

// These are fields of a request.
const (
	streamed   = `"stream":true`
	background = `"background":true`
)

// label is what every request calls its server.
const label = "desk"

// A call is one that the engine is to make.
type call struct {
	Tool string
	mcpserver.Arguments
}

// A round is the calls of one generation.
type round []call

func quick(tool, text string) call { return call{tool, mcpserver.Arguments{Text: text}} }

// gate is where held calls wait.
const gate = "gate"

func held(tool, text string) call { return call{tool, mcpserver.Arguments{Text: text, Gate: gate}} }

// followPlan is the engine's script. The user's text is a list of rounds. When the engine
// has made those, or if the text is no such list, it answers with the results that its prompt has.
func followPlan(c *testkit.Call) {
	var results []string
	for _, message := range c.Request.Messages {
		var result string
		if message.Role == "tool" && json.Unmarshal(message.Content, &result) == nil {
			results = append(results, result)
		}
	}
	var plan []round
	_ = json.Unmarshal([]byte(c.Last("user")), &plan) // other text has no rounds
	made := 0
	for _, calls := range plan {
		if made == len(results) {
			for i, call := range calls {
				c.ToolCall(i, events.FunctionName(label, call.Tool), string(events.JSON(call.Arguments)))
			}
			c.Finish("tool_calls", 5)
			return
		}
		made += len(calls)
	}
	c.Say("[" + strings.Join(results, "|") + "]")
	c.Finish("stop", 1)
}

// tool returns the field of a request that names a server. Each of more is a field of that server.
func tool(url string, more ...string) string {
	fields := fmt.Sprintf(`"type":"mcp","server_label":%q,"server_url":%q,"require_approval":"never"`, label, url)
	return `"tools":[{` + strings.Join(append([]string{fields}, more...), ",") + `}]`
}

func ask(plan []round, fields ...string) string { return rig.Ask(string(events.JSON(plan)), fields...) }

// A scene is an empty fleet, an engine, and a host for MCP servers.
type scene struct {
	*rig.Fleet
	t      *testing.T
	engine *testkit.Engine
	host   *mcpserver.Host
}

func newScene(t *testing.T) *scene {
	return &scene{Fleet: rig.NewFleet(t), t: t, engine: testkit.NewEngine(t, "scripted", followPlan), host: mcpserver.NewHost(t)}
}

// serveFlags give serve the engine, and allow the host.
func (s *scene) serveFlags(more ...string) []string {
	return append([]string{"--engine", s.engine.URL, "--mcp-allow", s.host.URL}, more...)
}

func (s *scene) requireCleanAudit() {
	s.t.Helper()
	audit := s.Run("audit")
	require.Zero(s.t, audit.Code, "%s%s", audit.Stdout, audit.Stderr)
}

// begin starts a background response that follows a plan, and returns its id.
func begin(client *rig.Client, server *mcpserver.Server, plan ...round) string {
	client.T.Helper()
	return client.Create(ask(plan, tool(server.URL), background)).ID
}

// ended waits for a response, and checks its whole log.
func ended(client *rig.Client, id string) *events.Response {
	client.T.Helper()
	return client.Replay(id).End()
}

func callsOf(response *events.Response) (calls []events.Item) {
	for _, item := range response.Output {
		if item.Type == events.MCPCall {
			calls = append(calls, item)
		}
	}
	return calls
}

func answerOf(t testing.TB, response *events.Response) string {
	t.Helper()
	require.Equal(t, events.Completed, response.Status, "%+v", response.Error)
	return response.Output[len(response.Output)-1].Text()
}

// requireResults checks that a response has completed, that its calls have these results, and that the engine was given them.
func requireResults(t testing.TB, response *events.Response, results ...string) {
	t.Helper()
	require.Equal(t, "["+strings.Join(results, "|")+"]", answerOf(t, response))
	var shown []string
	for _, call := range callsOf(response) {
		require.Equal(t, events.Completed, call.Status)
		shown = append(shown, call.Output.Text)
	}
	require.Equal(t, results, shown)
}

// requireUnknown checks that a response has failed because the outcome of its last call is unknown.
func requireUnknown(t testing.TB, response *events.Response) {
	t.Helper()
	calls := callsOf(response)
	last := calls[len(calls)-1]
	require.Equal(t, events.Incomplete, last.Status)
	require.Nil(t, last.Output)
	require.Contains(t, last.MCP.Error.Message, events.MessageOutcomeUnknown)
	require.Equal(t, events.Failed, response.Status)
	require.Contains(t, response.Error.Message, last.ID)
	require.Contains(t, response.Error.Message, last.Name)
}

// hasMetric reports whether a process's metrics have this line.
func hasMetric(p *rig.Process, line string) bool {
	return strings.Contains(string(p.Do(http.MethodGet, "/metrics", "").Body), "\n"+line+"\n")
}
