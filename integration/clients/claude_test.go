//go:build clients

package clients

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
)

// claudeContext is the context that the manual recommends. The scripted engine takes four bytes for a token.
const claudeContext = 65536

// manualsClaudeSettings returns the variables in the manual, for a server.
func manualsClaudeSettings(t *testing.T, serverURL string) []string {
	manual, err := os.ReadFile("../../docs/clients.md")
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)\n## Claude Code\n.*?```sh\n(.*?)```").FindSubmatch(manual)
	require.NotNil(t, block)
	adapt := strings.NewReplacer("export ", "", "my-model", testkit.Model, "http://127.0.0.1:8700", serverURL)
	settings := strings.Fields(adapt.Replace(string(block[1])))
	require.Contains(t, settings, fmt.Sprint("CLAUDE_CODE_MAX_CONTEXT_TOKENS=", claudeContext))
	return settings
}

// A claudeSession is one conversation of Claude Code, in a home and a working folder of its own.
type claudeSession struct {
	t      *testing.T
	engine *engine
	folder string
	env    []string
	turns  int
}

// newClaudeSession starts a server whose engine makes the calls one by one, and then says "All done." to everything.
// The engine reads no images, and refuses a prompt that is longer than its context. Both refusals are in vLLM's words.
func newClaudeSession(t *testing.T, steps ...step) *claudeSession {
	s := &claudeSession{t: t, folder: t.TempDir()}
	next := make(chan step, len(steps))
	for _, call := range steps {
		next <- step{call.name, strings.ReplaceAll(call.arguments, "FOLDER", s.folder)}
	}
	close(next)
	s.engine = newEngine(t, func(_ *engine, call *testkit.Call) {
		if hasImage(call) {
			call.Refuse(http.StatusBadRequest, `{"error":{"message":"scripted is not a multimodal model"}}`)
			return
		}
		if len(call.Body) > 4*claudeContext {
			call.Refuse(http.StatusBadRequest, `{"error":{"message":"This model's maximum context length is 65536 tokens."}}`)
			return
		}
		if tool, ok := <-next; ok {
			call.Think("Use a tool.")
			streamToolCall(call, 0, tool.name, tool.arguments)
			call.Finish("tool_calls", 9)
			return
		}
		call.Say("All ", "done.")
		call.Finish("stop", 2)
	})
	s.engine.Context.Store(claudeContext)

	// Only a shell is on the PATH, because Claude Code sends a long PDF differently if it finds poppler.
	programs := t.TempDir()
	bash, err := exec.LookPath("bash")
	require.NoError(t, err)
	require.NoError(t, os.Symlink(bash, filepath.Join(programs, "bash")))
	s.env = manualsClaudeSettings(t, s.engine.serve(t).URL)
	s.env = append(s.env, "HOME="+t.TempDir(), "TMPDIR="+t.TempDir(), "PATH="+programs, "SHELL="+bash)
	return s
}

func hasImage(call *testkit.Call) bool { return strings.Contains(string(call.Body), `"image_url"`) }

func (s *claudeSession) write(name string, content []byte) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.folder, name), content, 0o600))
}

// send has Claude Code complete a turn, whose content is this JSON. It returns the engine's last request.
func (s *claudeSession) send(content string) *testkit.Call {
	s.t.Helper()
	// The package's launcher needs an install script, so this is the program that it would launch.
	binaries, err := filepath.Glob(filepath.Join(prepared, "node_modules", "@anthropic-ai", "claude-code-*", "claude"))
	require.NoError(s.t, err)
	require.NotEmpty(s.t, binaries)
	claude := program{
		binaries[0], "--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json",
		"--permission-mode", "default", "--allowedTools", "Bash(echo *)",
	}
	if s.turns > 0 {
		claude = append(claude, "--continue")
	}
	s.turns++
	result := claude.runIn(s.t, s.folder, `{"type":"user","message":{"role":"user","content":`+content+"}}\n", s.env...)
	require.Zero(s.t, result.Code, "%s%s", result.Stdout, result.Stderr)

	lines := slices.Collect(strings.Lines(result.Stdout))
	var ending struct{ Result string }
	require.NoError(s.t, json.Unmarshal([]byte(lines[len(lines)-1]), &ending))
	require.Equal(s.t, "All done.", ending.Result, result.Stdout)
	calls := s.engine.Calls()
	return calls[len(calls)-1]
}

func (s *claudeSession) say(text string) *testkit.Call {
	s.t.Helper()
	last := s.send(string(events.JSON(text)))
	require.Contains(s.t, transcript(last), text)
	return last
}

func TestClaudeCodeRunsACommandAndASubagent(t *testing.T) {
	t.Parallel()
	s := newClaudeSession(t,
		step{"Bash", `{"command": "echo tide 42"}`},
		step{"Agent", `{"description": "Ask", "prompt": "Greet Cork.", "model": "sonnet", "run_in_background": false}`},
	)
	s.say("Do as the script says.")
	last := s.say("And then?")

	require.Contains(t, transcript(last), "tool: tide 42")
	require.Contains(t, last.Last("tool"), "All done.", "the subagent's answer")
	require.Contains(t, string(last.Body), "Use a tool.", "the reasoning did not come back")
	require.Equal(t, 8192, last.Request.MaxTokens)
	require.Less(t, len(s.engine.Calls()[0].Body), 55_000, "the manual gives the size of the first request")
}

func TestClaudeCodeReadsPDFsAndGoesOn(t *testing.T) {
	t.Parallel()
	read := func(name string) step { return step{"Read", fmt.Sprintf(`{"file_path": "FOLDER/%s"}`, name)} }
	s := newClaudeSession(t, read("tides.pdf"), read("scan.pdf"), read("locked.pdf"), read("book.pdf"), read("chart.png"))
	s.write("tides.pdf", testkit.PDF("High water at 06:12"))
	s.write("scan.pdf", testkit.PDF(""))
	locked, err := os.ReadFile("../../api/internal/pdf/testdata/password.pdf")
	require.NoError(t, err)
	s.write("locked.pdf", locked)
	s.write("book.pdf", testkit.PDF(slices.Repeat([]string{strings.Repeat(strings.Repeat("The sea. ", 8)+"\n", 45)}, 100)...))
	var chart strings.Builder
	require.NoError(t, png.Encode(&chart, image.NewGray(image.Rect(0, 0, 16, 16))))
	s.write("chart.png", []byte(chart.String()))

	s.say("Read the files.")
	scan := base64.StdEncoding.EncodeToString(testkit.PDF(""))
	// respool refuses this one, which is in the user's new message. Claude Code must drop it, and tell the model why.
	attached := s.send(fmt.Sprintf(`[{"type":"document","source":{"type":"base64","media_type":"application/pdf","data":%q}},`+
		`{"type":"text","text":"And this?"}]`, scan))
	require.Contains(t, attached.Last("user"), "it has no text")

	last := s.say("And then?")
	for _, text := range []string{"High water at 06:12", "it has no text", "protected by a password", "cut off here"} {
		require.Contains(t, transcript(last), text)
	}
	require.True(t, slices.ContainsFunc(s.engine.Calls(), hasImage), "the engine had no image to refuse")
}
