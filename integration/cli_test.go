package integration

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/integration/internal/rig"
	"respool/internal/testkit"
)

var (
	responseID = regexp.MustCompile(`resp_[0-9a-f]+`)
	askLine    = regexp.MustCompile(`(?m)^  ((.+) ask .+)$`)
)

// welcomed returns the ask line that serve printed, and the program in it.
func welcomed(t *testing.T, server *rig.Process) (line, program string) {
	testkit.Until(t, "serve has printed its welcome", func() bool { return strings.Contains(server.Log(), server.URL+"/console") })
	match := askLine.FindStringSubmatch(server.Log())
	require.NotNil(t, match)
	return match[1], match[2]
}

// A shell is a bash that is running a script.
type shell struct {
	*exec.Cmd
	t   *testing.T
	dir string
}

func bash(t *testing.T, script string) *shell {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.WaitTimeout)
	t.Cleanup(cancel)
	s := &shell{exec.CommandContext(ctx, "bash", "-c", "exec >stdout 2>stderr\n"+script), t, t.TempDir()}
	s.Dir, s.Env = s.dir, []string{"GORACE=atexit_sleep_ms=0"}
	require.NoError(t, s.Start())
	return s
}

func (s *shell) read(stream string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, stream)) // bash may not have made it yet
	return string(text)
}

func (s *shell) await(stream, text string) {
	testkit.Until(s.t, stream+" has "+text, func() bool { return strings.Contains(s.read(stream), text) })
}

func (s *shell) end() rig.Result {
	_ = s.Wait() // the result has the exit status
	return rig.Result{Stdout: s.read("stdout"), Stderr: s.read("stderr"), Code: s.ProcessState.ExitCode()}
}

func TestAskAndTail(t *testing.T) {
	t.Parallel()
	gate := make(chan struct{})
	server, _, fleet := serve(t, func(call *testkit.Call) {
		switch call.Last("user") {
		case "think\n":
			call.Think("hmm")
			call.Say(call.Last("system"), "\x1b[1m\r")
			call.Finish("stop", 3)
		case "call a tool":
			call.ToolCall(0, "tide", `{"port":"Bre`)
			call.Finish("tool_calls", call.Request.MaxTokens)
		case "refuse":
			call.Refuse(http.StatusBadRequest, "not this")
		case "hang":
			sayAround(nil)(call)
		case "wait":
			sayAround(gate)(call)
		default:
			sayOK(call)
		}
	})
	line, program := welcomed(t, server)
	run := func(stdin string, args ...string) rig.Result {
		return rig.Run(t, stdin, append(args, "--url", strings.TrimPrefix(server.URL, "http://")+"/v1")...)
	}
	expect := func(got rig.Result, code int, stdout, stderr string) {
		t.Helper()
		require.Equal(t, code, got.Code, got.Stderr)
		require.Equal(t, stdout, got.Stdout)
		require.Regexp(t, stderr, got.Stderr)
	}

	expect(bash(t, line).end(), 0, "ok", `^resp_\w+ on scripted\n(?s:.*)\ncompleted\n$`)
	expect(run("think\n", "ask", "--instructions", "Be brief."), 0, "Be brief.\x1b[1m\r", `thinking: hmm\n`)
	expect(run("", "ask", "refuse"), 1, "", `\nfailed: .*not this \(invalid_prompt\)\n$`)
	expect(run("", "ask", "hi", "--model", "other"), 2, "", `known models are "scripted"`)
	cut := server.Create(rig.Ask("call a tool", tide, `"max_output_tokens":5`))
	expect(run("", "tail", cut.ID), 1, "", `incomplete: it reached its token limit of 5 .*the call to tide was cut short`)

	// Ctrl-C leaves the response running, and the line that it prints attaches again.
	asking := bash(t, "exec "+program+" ask hang --url "+server.URL)
	asking.await("stdout", "one ")
	require.NoError(t, asking.Process.Signal(os.Interrupt))
	detached := asking.end()
	expect(detached, 130, "one ", `detached`)
	id := responseID.FindString(detached.Stderr)
	require.Equal(t, events.InProgress, server.Get(id).Status)
	tailing := bash(t, regexp.MustCompile(`.* tail resp_.*`).FindString(detached.Stderr))
	tailing.await("stdout", "one ")
	rig.OK[*events.Response](server.Client, http.MethodPost, "/v1/responses/"+id+"/cancel", "")
	expect(tailing.end(), 1, "one ", `\ncancelled\n$`)

	replay := server.Replay(id)
	replay.End()
	expect(run("", "tail", id, "--starting-after", strconv.Itoa(len(replay.Seen)-1)), 1, "", `^cancelled\n$`)
	expect(run("", "tail", id, "--starting-after", "999"), 2, "", `ended with event`)
	require.Equal(t, http.StatusOK, server.Do(http.MethodDelete, "/v1/responses/"+id, "").Status)
	expect(run("", "tail", id), 2, "", `no such response.*deleted`)
	expect(run("", "tail", "resp_123"), 2, "", `is not a response's id`)

	// The answer goes on while the API that was streaming it is dead.
	replica := fleet.Start("api")
	asking = bash(t, "exec "+program+" ask wait --url "+replica.URL)
	asking.await("stdout", "one ")
	replica.Kill()
	asking.await("stderr", "connection refused; trying again")
	close(gate)
	replica.Relaunch()
	expect(asking.end(), 0, "one two", `\nreconnected\n\ncompleted\n$`)

	key := strings.TrimSpace(fleet.Run("keys", "create", "--tenant", "default").Stdout)
	testkit.Until(t, "a key is needed", func() bool { return server.Do(http.MethodGet, "/v1/models", "").Status == http.StatusUnauthorized })
	expect(run("", "ask", "hi"), 2, "", `needs an API key; give it with --api-key`)
	expect(run("", "tail", cut.ID, "--api-key", "rsp_wrong"), 2, "", `refused the API key`)
	expect(run("", "ask", "hi", "--api-key", key), 0, "ok", `completed`)

	completed := bash(t, `eval "$(`+program+` completion bash)"; COMP_WORDS=(respool tail --st) COMP_CWORD=2; `+
		`_respool `+program+`; echo "${COMPREPLY[@]}"`)
	expect(completed.end(), 0, "--starting-after\n", `^$`)
}
