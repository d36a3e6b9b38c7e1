//go:build clients

package clients

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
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
%s

[model_providers.respool]
name = "respool"
base_url = "%s/v1"
env_key = "RESPOOL_API_KEY"
request_max_retries = 0
stream_max_retries = 0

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

// manualsCatalog returns the catalog in the manual, without which Codex does not offer apply_patch.
func manualsCatalog(t *testing.T) string {
	manual, err := os.ReadFile("../../docs/clients.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```json\n(.*?)```").FindSubmatch(manual)
	require.NotNil(t, block)
	return strings.ReplaceAll(string(block[1]), "my-model", testkit.Model)
}

// A step is a tool call that the engine makes.
type step struct{ name, arguments string }

// A codexTurn is what a completed turn left behind.
type codexTurn struct {
	// shown has the text of the last item of each type that Codex printed.
	shown map[string]string
	// last is the engine's last request.
	last   *testkit.Call
	folder string
}

// runCodex has Codex complete a turn, in a home and a working folder of its own, while
// the engine makes the calls one by one. The catalog may be empty.
func runCodex(t *testing.T, catalog string, steps ...step) codexTurn {
	e := newEngine(t, func(_ *engine, call *testkit.Call) {
		done := len(results(call))
		if done < len(steps) {
			call.Think("Use a tool.")
			streamToolCall(call, 0, steps[done].name, steps[done].arguments)
			call.Finish("tool_calls", 9)
			return
		}
		call.Say("All ", "done.")
		call.Finish("stop", 2)
	})
	server := e.serve(t)

	home, err := os.MkdirTemp(prepared, "codex-") // Codex puts no helpers under the system's temporary folder
	require.NoError(t, err)
	setting := ""
	if catalog != "" {
		require.NoError(t, os.WriteFile(filepath.Join(home, "models.json"), []byte(catalog), 0o600))
		setting = `model_catalog_json = "models.json"`
	}
	require.NoError(t, os.WriteFile(filepath.Join(home, "config.toml"), fmt.Appendf(nil, codexConfig, setting, server.URL), 0o600))

	turn := codexTurn{shown: map[string]string{}, folder: t.TempDir()}
	result := program{
		filepath.Join(prepared, "node_modules", ".bin", "codex"), "exec", "--strict-config", "--skip-git-repo-check",
		"--ephemeral", "--json", "--cd", turn.folder, "Do as the script says.",
	}.run(t, "CODEX_HOME="+home, "HOME="+home, "RESPOOL_API_KEY=none")
	t.Log(result.Stdout, result.Stderr)
	require.Zero(t, result.Code)

	var event struct {
		Type string
		Item struct{ Type, Text string }
	}
	for line := range strings.Lines(result.Stdout) {
		event.Item.Text = ""
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		if event.Type == "item.completed" {
			turn.shown[event.Item.Type] = event.Item.Text
		}
	}
	require.Equal(t, "turn.completed", event.Type)
	require.Equal(t, "All done.", turn.shown["agent_message"])
	require.Len(t, e.Calls(), len(steps)+1)
	turn.last = e.Calls()[len(steps)]
	return turn
}

func TestCodexRunsACommandAndANamespacedTool(t *testing.T) {
	t.Parallel()
	turn := runCodex(t, "",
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

func TestCodexAppliesAPatch(t *testing.T) {
	t.Parallel()
	patch := events.JSON("*** Begin Patch\n*** Add File: tide.txt\n+High water at \"Brest\"\n*** End Patch\n")
	turn := runCodex(t, manualsCatalog(t), step{"apply_patch", fmt.Sprintf(`{"input": %s}`, patch)})

	written, err := os.ReadFile(filepath.Join(turn.folder, "tide.txt"))
	require.NoError(t, err)
	require.Equal(t, "High water at \"Brest\"\n", string(written))
	require.Contains(t, results(turn.last)[0], "tide.txt")
}
