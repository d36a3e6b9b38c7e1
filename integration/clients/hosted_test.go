//go:build clients

package clients

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/testkit"
	"respool/internal/testkit/mcpserver"
)

// isSummaryRequest reports whether respool, and not a user, has written the last message.
func isSummaryRequest(call *testkit.Call) bool {
	return strings.Contains(call.Last("user"), "write a summary")
}

// useServer is the script for the programs that use the MCP server "port", and compaction.
// A question names the calls to make, as in "send a; read b", and the answer has their results.
// The text "hold-…" keeps a call waiting until the program releases it.
func useServer(_ *engine, call *testkit.Call) {
	// A summary and the messages around it reach the engine as one.
	question := call.Last("user")
	question = question[strings.LastIndex(question, "\n")+1:]
	outputs := results(call)
	verb, _, _ := strings.Cut(question, " ")
	switch {
	case isSummaryRequest(call):
		call.Say("GIST")
		call.Finish("stop", 1)
	case verb == "recall":
		call.Say(transcript(call))
		call.Finish("stop", 1)
	case outputs == nil && slices.Contains([]string{mcpserver.Read, mcpserver.Send, mcpserver.Fail}, verb):
		call.Think("Use the server.")
		for i, told := range strings.Split(question, "; ") {
			tool, text, _ := strings.Cut(told, " ")
			streamToolCall(call, i, "port__"+tool, toolArguments(text))
		}
		call.Finish("tool_calls", 9)
	default:
		call.Say("Results: ", strings.Join(outputs, ", "))
		call.Finish("stop", 2)
	}
}

func toolArguments(text string) string {
	switch {
	case text == "": // as some engines write the arguments of a tool that needs none
		return ""
	case text == "garbled":
		return `{"text": garbled}`
	case strings.HasPrefix(text, "hold-"):
		return fmt.Sprintf(`{"text": %[1]q, "gate": %[1]q}`, text)
	}
	return fmt.Sprintf(`{"text": %q}`, text)
}

// startPort starts the MCP server, with two routes for the programs: GET /sent/{text}
// counts the runs of the tool send with that text, and POST /release/{text} lets a held call end.
func startPort(t *testing.T) *mcpserver.Server {
	port := mcpserver.Start(t, mcpserver.Options{})
	port.Host.Mux.HandleFunc("GET /sent/{text}", func(w http.ResponseWriter, r *http.Request) {
		isOther := func(e *mcpserver.Execution) bool { return !strings.Contains(e.Arguments, `"`+r.PathValue("text")+`"`) }
		fmt.Fprint(w, len(slices.DeleteFunc(port.Executions(mcpserver.Send), isOther)))
	})
	port.Host.Mux.HandleFunc("POST /release/{text}", func(_ http.ResponseWriter, r *http.Request) { port.Release(r.PathValue("text")) })
	return port
}

// pythonCases runs several files of cases in one process, since importing the SDKs takes longer than the cases.
func pythonCases(names ...string) program {
	return slices.Concat(program{filepath.Join(prepared, "venv", "bin", "python"), "-m", "unittest"}, names)
}

func TestHostedToolsAndCompaction(t *testing.T) {
	t.Parallel()
	port := startPort(t)
	// The Agents SDK's compaction session takes only names like those of OpenAI's models.
	server := newEngine(t, useServer).serve(t, "--mcp-allow", port.Host.URL, "--alias", "gpt-local="+testkit.Model)
	programs := map[string]program{
		"Python SDKs":       pythonCases("hosted_openai_test", "hosted_anthropic_test"),
		"Agents SDK":        pythonCases("hosted_agents_test"),
		"Python frameworks": pythonCases("hosted_pydantic_ai_test", "hosted_langchain_test"),
		"Node":              node("hosted.test"),
	}
	for name, p := range programs {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result := p.run(t, "PYTHONPATH="+prepared, "MCP_URL="+port.URL, "MCP_HOST="+port.Host.URL,
				"OPENAI_BASE_URL="+server.URL+"/v1", "OPENAI_API_KEY=none", "ANTHROPIC_BASE_URL="+server.URL, "ANTHROPIC_API_KEY=none",
				"OPENAI_AGENTS_DISABLE_TRACING=1", "LANGSMITH_TRACING=false")
			output := result.Stdout + result.Stderr
			require.Zero(t, result.Code, output)
			require.Regexp(t, `(Ran|pass) [1-9]`, output, "the program ran no case")
			t.Log(output)
		})
	}
}
