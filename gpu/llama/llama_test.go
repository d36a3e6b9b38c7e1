package llama

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/internal/provision/child"
)

const (
	scripted      = "../../testdata/engines/scripted.gguf"
	ownerVariable = "LLAMA_TEST_OWNER"
	waitTimeout   = time.Minute
	tick          = 10 * time.Millisecond
)

// TestMain lets the test binary be an owner that a test can kill. That owner
// prints its URL, and stops when its input closes.
func TestMain(m *testing.M) {
	if os.Getenv(ownerVariable) == "" {
		os.Exit(m.Run())
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	s, err := Prepare(ctx, Config{Model: scripted})
	if err == nil {
		fmt.Println(s.URL())
		err = s.Run(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// run returns once the server is healthy.
func run(t *testing.T, cfg Config) (s *Server, stop func() error) {
	t.Helper()
	cfg.Progress = t.Output()
	s, err := Prepare(t.Context(), cfg)
	require.NoError(t, err)
	require.Zero(t, s.PID())
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() { result <- s.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	t.Cleanup(func() { require.NoError(t, stop()) })
	require.Eventually(t, func() bool { return len(result) > 0 || s.healthy(ctx) }, waitTimeout, tick)
	require.Empty(t, result, "Run has returned")
	return s, stop
}

// call posts body, or gets if there is none, and decodes a successful reply.
func call[T any](t *testing.T, s *Server, key, path, body string) (reply T, status int) {
	t.Helper()
	method := http.MethodGet
	if body != "" {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL()+path, strings.NewReader(body))
	require.NoError(t, err)
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+key)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK {
		require.NoError(t, json.NewDecoder(resp.Body).Decode(&reply))
	}
	return reply, resp.StatusCode
}

type props struct {
	Slots    int `json:"total_slots"`
	Settings struct {
		Context int `json:"n_ctx"`
	} `json:"default_generation_settings"`
}

type completion struct {
	Model   string
	Choices []struct {
		FinishReason string `json:"finish_reason"`
		Message      struct{ Content string }
	}
}

func listening(url string) bool {
	conn, err := net.Dial("tcp", strings.TrimPrefix(url, "http://"))
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func TestConvertedModelChats(t *testing.T) {
	s, _ := run(t, Config{Model: FallbackModel, Slots: 1})
	require.Equal(t, FallbackModel, s.Name())
	p, _ := call[props](t, s, s.Key(), "/props", "")
	require.Equal(t, 8192, p.Settings.Context)

	// Copying a phrase depends on positions, which a wrong permutation garbles.
	for question, want := range map[string]string{
		"What is the capital of France?":                                           "The capital of France is Paris.",
		"Repeat this sentence exactly: Seven purple otters juggle rusty lanterns.": "purple otters juggle rusty lanterns",
	} {
		reply, status := call[completion](t, s, s.Key(), "/v1/chat/completions",
			fmt.Sprintf(`{"messages":[{"role":"user","content":%q}],"temperature":0,"max_tokens":200}`, question))
		require.Equal(t, http.StatusOK, status)
		t.Log(reply.Choices[0].Message.Content)
		require.Equal(t, FallbackModel, reply.Model)
		require.Contains(t, reply.Choices[0].Message.Content, want)
		require.Equal(t, "stop", reply.Choices[0].FinishReason)
	}

	// The template's marker is one control token, and digits stand alone.
	split, _ := call[struct{ Tokens []struct{ Piece string } }](t, s, s.Key(), "/tokenize",
		`{"content":"<|im_start|>in 2026","with_pieces":true,"add_special":true}`)
	var pieces []string
	for _, token := range split.Tokens {
		pieces = append(pieces, token.Piece)
	}
	require.Equal(t, []string{"<|im_start|>", "in", " ", "2", "0", "2", "6"}, pieces)
}

func TestServesPrivately(t *testing.T) {
	t.Setenv("LLAMA_ARG_KV_UNIFIED", "1")
	t.Setenv("LLAMA_ARG_API_PREFIX", "/elsewhere")
	data, err := os.ReadFile(scripted)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "my model,v2.gguf")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	s, stop := run(t, Config{Model: path, Slots: 3, Context: 256})

	require.Equal(t, "my model_v2", s.Name())
	models, _ := call[struct{ Data []struct{ ID string } }](t, s, s.Key(), "/v1/models", "")
	require.Equal(t, s.Name(), models.Data[0].ID)
	p, _ := call[props](t, s, s.Key(), "/props", "")
	require.Equal(t, 3, p.Slots)
	require.Equal(t, 256, p.Settings.Context)
	_, status := call[completion](t, s, "wrong", "/v1/chat/completions", `{"messages":[]}`)
	require.Equal(t, http.StatusUnauthorized, status)
	_, status = call[props](t, s, s.Key(), "/", "")
	require.Equal(t, http.StatusNotFound, status, "the web UI")
	require.NotContains(t, strings.Join(s.args, " "), s.Key())

	// A server that ignores SIGTERM is ended all the same.
	pid := s.PID()
	require.NoError(t, syscall.Kill(pid, syscall.SIGSTOP))
	require.NoError(t, stop())
	require.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
	require.Zero(t, s.PID())
}

func TestRestartsAfterACrashAndLogsNoPrompt(t *testing.T) {
	var log child.Tail
	s, _ := run(t, Config{Model: scripted, Args: []string{"--verbose"}, Log: slog.New(slog.NewTextHandler(&log, nil))})
	_, status := call[completion](t, s, s.Key(), "/v1/chat/completions",
		`{"messages":[{"role":"user","content":"a secret"}],"max_tokens":1}`)
	require.Equal(t, http.StatusOK, status)

	// Until the supervisor has seen it serve, a death is a model that will not load.
	require.Eventually(t, func() bool { return strings.Contains(log.String(), "is ready") }, waitTimeout, tick)
	first := s.PID()
	require.NoError(t, syscall.Kill(first, syscall.SIGKILL))
	require.Eventually(t, func() bool { return s.PID() != first && s.healthy(t.Context()) }, waitTimeout, tick)
	require.Contains(t, log.String(), "signal: killed")
	require.NotContains(t, log.String(), "a secret")
}

func TestBadModelFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bad.gguf")
	require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte("junk"), 100), 0o600))
	// llama-server logs from a thread that it does not wait for, so on a busy machine it may exit without its last lines.
	for tries := 1; ; tries++ {
		s, err := Prepare(t.Context(), Config{Model: path})
		require.NoError(t, err)
		err = s.Run(t.Context())
		require.ErrorContains(t, err, "llama-server could not load bad")
		if strings.Contains(err.Error(), "invalid magic") {
			return
		}
		require.Less(t, tries, 20, "the cause is never passed on: %v", err)
	}
}

func TestNoOrphanAfterTheOwnerIsKilled(t *testing.T) {
	owner := exec.Command(os.Args[0])
	owner.Env = append(os.Environ(), ownerVariable+"=1")
	owner.Stderr = t.Output()
	stdin, err := owner.StdinPipe()
	require.NoError(t, err)
	defer stdin.Close()
	stdout, err := owner.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, owner.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	url := strings.TrimSpace(line)
	require.Eventually(t, func() bool { return listening(url) }, waitTimeout, tick)

	require.NoError(t, owner.Process.Kill())
	require.Error(t, owner.Wait())
	require.Eventually(t, func() bool { return !listening(url) }, waitTimeout, tick)
}

func TestArguments(t *testing.T) {
	m := model{name: "m", path: "/missing.gguf", projector: "/p.gguf"}
	require.Equal(t,
		"--model /missing.gguf --alias m --jinja --no-webui -np 4 -c 32768 --mmproj /p.gguf --n-gpu-layers 999 -t 2 --host 127.0.0.1 --port 1",
		strings.Join(arguments(Config{Args: []string{"-t", "2"}}, m, cuda, "1"), " "))
	require.NotContains(t, arguments(Config{}, m, cpu, "1"), "--n-gpu-layers")
}

func TestPrepareRefusesBadSettings(t *testing.T) {
	_, err := Prepare(t.Context(), Config{Model: scripted, Slots: -1})
	require.ErrorContains(t, err, "negative")
	_, err = Prepare(t.Context(), Config{Model: scripted, Binary: filepath.Join(t.TempDir(), "absent")})
	require.ErrorIs(t, err, os.ErrNotExist)
}
