package llama

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"respool/internal/provision/child"
)

const (
	// llama-server can hang on SIGTERM, and has nothing to save.
	stopGrace     = 2 * time.Second
	healthEvery   = 50 * time.Millisecond
	healthTimeout = 2 * time.Second
)

// abortPattern finds where llama.cpp says that it gave up.
var abortPattern = regexp.MustCompile(`[\w-]+\.(?:c|cpp|cu|h|m):\d+: (?:GGML_ASSERT\(.*\) failed|CUDA error|fatal error)`)

// Run launches llama-server, and again at the same URL whenever it crashes. If it
// exits before it was ever healthy, the error quotes its output. When ctx ends,
// Run stops it and returns nil.
func (s *Server) Run(ctx context.Context) error {
	var backoff child.Backoff
	everServed := false
	for ctx.Err() == nil {
		served, err := s.runOnce(ctx)
		if served {
			everServed = true
		}
		if err != nil {
			if !everServed {
				return err
			}
			s.log.Error("llama-server failed; restarting it", "err", err)
		}
		backoff.Wait(ctx)
	}
	return nil
}

// runOnce returns nil only when ctx has ended.
func (s *Server) runOnce(ctx context.Context) (served bool, err error) {
	cmd := exec.Command(s.binary, s.args...)
	// Its own variables could undo the arguments, or turn on logging of prompts.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "LLAMA_") })
	// The key goes in the environment, since any local user can read a command line.
	cmd.Env = append(cmd.Env, "LLAMA_API_KEY="+s.key)
	if s.gpu != "" {
		cmd.Env = append(cmd.Env, "CUDA_VISIBLE_DEVICES="+s.gpu)
	}
	var output child.Tail
	cmd.Stdout, cmd.Stderr = &output, &output
	p, err := child.Start(cmd, syscall.SIGKILL)
	if err != nil {
		return false, fmt.Errorf("start llama-server: %w", err)
	}
	s.pid.Store(int64(p.PID()))
	defer s.pid.Store(0)

	poll := time.Tick(healthEvery)
	for {
		select {
		case <-poll:
			served = s.healthy(ctx)
			if served {
				poll = nil
				s.log.Info("llama-server is ready", "url", s.URL(), "pid", p.PID())
			}
		case <-ctx.Done():
			_ = p.Stop(syscall.SIGTERM, stopGrace)
			return served, nil
		case <-p.Done():
			if !served {
				return false, fmt.Errorf("llama-server could not load %s (%s):\n%s", s.name, p.Status(), &output)
			}
			// Once it has served, its warnings may quote prompts and answers.
			how := strings.TrimSpace(p.Status() + " " + abortPattern.FindString(output.String()))
			return true, fmt.Errorf("llama-server exited: %s", how)
		}
	}
}

// healthy asks a route that needs the key, so that another llama-server on the
// port does not count.
func (s *Server) healthy(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL()+"/props", nil)
	if err != nil {
		return false
	}
	req.Close = true
	req.Header.Set("Authorization", "Bearer "+s.key)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusOK
}
