//go:build clients

package clients

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
)

const codexConfig = `model = "scripted"
model_provider = "respool"
approval_policy = "never"
sandbox_mode = "workspace-write"
allow_login_shell = false
check_for_update_on_startup = false

[model_providers.respool]
name = "respool"
base_url = "RESPOOL/v1"
env_key = "RESPOOL_API_KEY"
request_max_retries = 0
stream_max_retries = 0
%s

[analytics]
enabled = false

[feedback]
enabled = false

[features]
apps = false
plugins = false
shell_snapshot = false
daemon_auto_start = false
daemon_updates = false
`

// These are further settings of the provider.
const (
	withCatalog = `model_catalog_url = "RESPOOL/v1/models"`
	withSockets = `supports_websockets = true`
	// withLiteCatalog names respool's catalog with use_responses_lite added, without which Codex sends no interrupt.
	withLiteCatalog = `model_catalog_url = "RESPOOL/lite"`
)

// engineContext is the size of the context that Codex's engine reports.
const engineContext = 65_000

// A codex is a home and a working folder for Codex, with a respool of its own.
type codex struct {
	engine       *engine
	home, folder string
	// posts and sockets count how Codex has asked for responses.
	posts, sockets atomic.Int32
}

// proxyTo returns the URL of a proxy to a server. It shows each request to answer first, and passes on those that it leaves.
func proxyTo(t *testing.T, to string, answer func(http.ResponseWriter, *http.Request) (done bool)) string {
	target, err := url.Parse(to)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !answer(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.URL
}

// newCodex takes the engine's script for every request but a warm-up.
func newCodex(t *testing.T, script func(*testkit.Call), settings ...string) *codex {
	c := &codex{folder: t.TempDir()}
	c.engine = newEngine(t, func(_ *engine, call *testkit.Call) {
		if isWarmUp(call) {
			call.Say("Warm")
			call.Finish("length", 1)
			return
		}
		script(call)
	})
	c.engine.URL = proxyTo(t, c.engine.URL, func(w http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/v1/models" {
			return false
		}
		fmt.Fprintf(w, `{"data":[{"id":%q,"max_model_len":%d}]}`, testkit.Model, engineContext)
		return true
	})
	server := c.engine.serve(t)
	catalog := string(server.Do(http.MethodGet, "/v1/models?client_version=1", "").Body)
	address := proxyTo(t, server.URL, func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case r.URL.Path == "/lite":
			fmt.Fprint(w, strings.Replace(catalog, `"slug"`, `"use_responses_lite":true,"slug"`, 1))
			return true
		case r.Method == http.MethodPost:
			c.posts.Add(1)
		case r.Header.Get("Upgrade") != "":
			c.sockets.Add(1)
		}
		return false
	})

	var err error
	c.home, err = os.MkdirTemp(prepared, "codex-") // Codex puts no helpers under the system's temporary folder
	require.NoError(t, err)
	config := strings.ReplaceAll(fmt.Sprintf(codexConfig, strings.Join(settings, "\n")), "RESPOOL/", address+"/")
	require.NoError(t, os.WriteFile(filepath.Join(c.home, "config.toml"), []byte(config), 0o600))
	return c
}

func isWarmUp(call *testkit.Call) bool { return call.Request.MaxTokens == 1 }

func codexProgram() string { return filepath.Join(prepared, "node_modules", ".bin", "codex") }

// run returns what a program prints that runs Codex.
func (c *codex) run(t *testing.T, p program) string {
	result := p.run(t, "CODEX_HOME="+c.home, "HOME="+c.home, "RESPOOL_API_KEY=none")
	t.Log(result.Stdout, result.Stderr)
	require.Zero(t, result.Code)
	return result.Stdout
}

// generations returns the engine's requests, without the warm-ups.
func (c *codex) generations() []*testkit.Call {
	return slices.DeleteFunc(slices.Clone(c.engine.Calls()), isWarmUp)
}

// A step is a tool call that the engine makes.
type step struct{ name, arguments string }

// A codexTurn is what a completed turn left behind.
type codexTurn struct {
	*codex
	// shown has the text of the last item of each type that Codex printed.
	shown map[string]string
	// last is the engine's last request.
	last *testkit.Call
}

// runCodex has Codex complete a turn, while the engine makes the calls one by one.
func runCodex(t *testing.T, settings []string, steps ...step) codexTurn {
	c := newCodex(t, func(call *testkit.Call) {
		done := len(results(call))
		if done < len(steps) {
			call.Think("Use a tool.")
			streamToolCall(call, 0, steps[done].name, steps[done].arguments)
			call.Finish("tool_calls", 9)
			return
		}
		call.Say("All ", "done.")
		call.Finish("stop", 2)
	}, settings...)
	printed := c.run(t, program{
		codexProgram(), "exec", "--strict-config", "--skip-git-repo-check", "--json", "--cd", c.folder, "Do as the script says.",
	})

	turn := codexTurn{codex: c, shown: map[string]string{}}
	var event struct {
		Type string
		Item struct{ Type, Text string }
	}
	for line := range strings.Lines(printed) {
		event.Item.Text = ""
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		if event.Type == "item.completed" {
			turn.shown[event.Item.Type] = event.Item.Text
		}
	}
	require.Equal(t, "turn.completed", event.Type)
	require.Equal(t, "All done.", turn.shown["agent_message"])
	require.Len(t, c.generations(), len(steps)+1)
	turn.last = c.generations()[len(steps)]
	return turn
}

func TestCodexRunsACommandAndANamespacedTool(t *testing.T) {
	t.Parallel()
	turn := runCodex(t, nil,
		step{"exec_command", `{"cmd": "echo tide $((6 * 7))"}`},
		step{"multi_agent_v1__close_agent", `{"target": "nobody"}`},
	)

	outputs := results(turn.last)
	require.Contains(t, outputs[0], "exited with code 0")
	require.Contains(t, outputs[0], "tide 42\n")
	require.Contains(t, outputs[1], "invalid agent id nobody", "only the tool itself says this")
	require.Equal(t, "Use a tool.", turn.shown["reasoning"])
	require.Contains(t, string(turn.last.Body), "Use a tool.", "the reasoning did not come back")
}

func TestCodexAppliesPatchesOverASocketWithTheCatalog(t *testing.T) {
	t.Parallel()
	patch := func(body string) step {
		return step{"apply_patch", fmt.Sprintf(`{"input": %s}`, events.JSON("*** Begin Patch\n"+body+"*** End Patch\n"))}
	}
	turn := runCodex(t, []string{withCatalog, withSockets},
		patch("*** Add File: tide.txt\n+High water at \"Brest\"\n+Noon\n"),
		patch("*** Update File: tide.txt\n@@\n High water at \"Brest\"\n-Noon\n+06:12\n"),
	)

	written, err := os.ReadFile(filepath.Join(turn.folder, "tide.txt"))
	require.NoError(t, err)
	require.Equal(t, "High water at \"Brest\"\n06:12\n", string(written))
	require.Contains(t, results(turn.last)[0], "tide.txt")
	require.NotContains(t, turn.shown, "error", "Codex warns of a model that is not in its catalog")

	require.Zero(t, turn.posts.Load())
	require.EqualValues(t, 1, turn.sockets.Load())
	require.True(t, isWarmUp(turn.engine.Calls()[0]))

	sessions, err := filepath.Glob(filepath.Join(turn.home, "sessions", "*", "*", "*", "*.jsonl"))
	require.NoError(t, err)
	require.Len(t, sessions, 1)
	session, err := os.ReadFile(sessions[0])
	require.NoError(t, err)
	// Codex keeps a twentieth of the context in reserve.
	require.Contains(t, string(session), fmt.Sprintf(`"model_context_window":%d`, engineContext*95/100))
}

// Codex interrupts a response when its user types while the model is writing. It would run a cut call if it saw one.
func TestCodexInterrupts(t *testing.T) {
	t.Parallel()
	for name, delta := range map[string]string{
		"a message": `{"content":"Let me"}`,
		"a call":    `{"content":"Let me","tool_calls":[{"index":0,"function":{"name":"exec_command","arguments":"{\"cmd\": \"touch cut\"}"}}]}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCodex(t, func(call *testkit.Call) {
				if strings.HasSuffix(call.Last("user"), "Stop, and greet me.") {
					call.Say("Hello.")
					call.Finish("stop", 1)
					return
				}
				call.Delta(delta)
				call.Await(nil)
			}, withLiteCatalog, withSockets)
			printed := c.run(t, append(node("codex-steer"), codexProgram(), c.folder, "Begin.", "Stop, and greet me."))
			require.Equal(t, "completed: Hello.\n", printed)
			require.Len(t, c.generations(), 2)
			require.NoFileExists(t, filepath.Join(c.folder, "cut"))
			require.Zero(t, c.posts.Load())
			require.EqualValues(t, 1, c.sockets.Load())
		})
	}
}
