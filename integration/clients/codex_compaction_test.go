//go:build clients

package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
)

const codexCompactionConfig = `model = "scripted"
model_provider = "respool"
model_auto_compact_token_limit = 50000
approval_policy = "never"
allow_login_shell = false
check_for_update_on_startup = false
analytics = { enabled = false }
feedback = { enabled = false }
features = { apps = false, plugins = false, shell_snapshot = false, daemon_auto_start = false, daemon_updates = false }

[model_providers.respool]
name = "respool"
base_url = "%s/v1"
request_max_retries = 0
stream_max_retries = 0
capabilities = { remote_compaction = "v2" }
`

// outgrowContext runs a command, with a usage that is over Codex's limit. It then writes the summary, and answers from that.
func outgrowContext(_ *engine, call *testkit.Call) {
	switch {
	case isSummaryRequest(call):
		call.Say("GIST")
		call.Finish("stop", 1)
	case strings.Contains(transcript(call), "GIST"):
		call.Say("From the gist.")
		call.Finish("stop", 3)
	default:
		streamToolCall(call, 0, "exec_command", `{"cmd": "echo tide $((6 * 7))"}`)
		call.Finish("tool_calls", 60000)
	}
}

func TestCodexCompactsOnTheServer(t *testing.T) {
	t.Parallel()
	e := newEngine(t, outgrowContext)
	server := e.serve(t)
	home, err := os.MkdirTemp(prepared, "codex-") // Codex puts no helpers under the system's temporary folder
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(home, "config.toml"), fmt.Appendf(nil, codexCompactionConfig, server.URL), 0o600))

	codex := filepath.Join(prepared, "node_modules", ".bin", "codex")
	result := program{codex, "exec", "--strict-config", "--skip-git-repo-check", "--ephemeral", "Find the tide."}.
		run(t, "CODEX_HOME="+home, "HOME="+home)
	require.Zero(t, result.Code, result.Stderr)
	require.Equal(t, "From the gist.\n", result.Stdout)

	require.Len(t, e.Calls(), 3)
	before, after := transcript(e.Calls()[1]), transcript(e.Calls()[2])
	require.Contains(t, before, "tide 42")
	require.NotContains(t, after, "tide 42")
	require.Contains(t, after, events.SummaryPreface+"GIST", "Codex did not send respool's item")
	for _, kept := range []string{"Find the tide.", "<permissions instructions>", "<environment_context>"} {
		require.Equal(t, 1, strings.Count(after, kept), kept)
	}
}
