// Package llama launches llama-server for one model and keeps it running. It
// owns getting the program and the model, and the server's command line. It does
// not generate: to the rest of respool the server is an engine at a URL.
package llama

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	"respool/gpu/llama/internal/gguf"
)

const (
	defaultSlots = 4
	// maxDefaultContext keeps the memory for all slots within a laptop's.
	maxDefaultContext = 8192
	loopback          = "127.0.0.1"
)

// Config says what to serve.
type Config struct {
	// Model is a GGUF file, a folder of safetensors, or a hub name: owner/repo,
	// owner/repo:QUANT or owner/repo/file.gguf. Empty means DefaultModel, or
	// FallbackModel where the hub will not serve that.
	Model string
	// Slots is how many requests run at once. Zero means 4.
	Slots int
	// Context is the tokens for each slot. Zero means the model's training
	// context, up to 8192.
	Context int
	// Binary is the llama-server to run. Empty means the one on PATH, or else
	// conda-forge's.
	Binary string
	// Args are further arguments for llama-server. They override any of this
	// package's, except the address.
	Args []string
	// GPU confines the server to one NVIDIA GPU, by its UUID. Empty means all.
	GPU string
	// Progress is told of downloads, conversion and a fallback. It may be nil.
	Progress io.Writer
	// Log is told of starts and crashes. It may be nil.
	Log *slog.Logger
}

// Server is a llama-server that is ready to Run.
type Server struct {
	binary string
	args   []string
	name   string
	port   string
	key    string
	gpu    string
	log    *slog.Logger
	pid    atomic.Int64
}

// Prepare installs, downloads and converts whatever is missing, and starts
// nothing. With everything cached it needs no network.
func Prepare(ctx context.Context, cfg Config) (*Server, error) {
	if cfg.Slots < 0 || cfg.Context < 0 {
		return nil, errors.New("slots and context cannot be negative")
	}
	// A mistyped program should fail before a long download, as a model does.
	binary, err := installedBinary(cfg.Binary)
	if err != nil {
		return nil, err
	}
	m, err := findModel(ctx, cfg.Model, cfg.Progress)
	if err != nil {
		return nil, err
	}
	accel := findAccelerator(ctx)
	if binary == "" {
		binary, err = installBinary(ctx, accel, cfg.Progress)
		if err != nil {
			return nil, err
		}
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	return &Server{
		binary: binary,
		args:   arguments(cfg, m, accel, port),
		name:   m.name,
		port:   port,
		gpu:    cfg.GPU,
		key:    rand.Text(),
		log:    cmp.Or(cfg.Log, slog.New(slog.DiscardHandler)).With("model", m.name),
	}, nil
}

// URL is the server's address on loopback, without /v1. Restarts keep it.
func (s *Server) URL() string { return "http://" + net.JoinHostPort(loopback, s.port) }

// Key is the bearer token that the server demands.
func (s *Server) Key() string { return s.key }

// Name is the model's id: the hub name as given, or the file's base name less
// .gguf, with underscores for any commas.
func (s *Server) Name() string { return s.name }

// PID is the id of the llama-server process, or zero while there is none.
func (s *Server) PID() int { return int(s.pid.Load()) }

func arguments(cfg Config, m model, accel accelerator, port string) []string {
	slots, tokens := cmp.Or(cfg.Slots, defaultSlots), cfg.Context
	if tokens == 0 {
		tokens = maxDefaultContext
		// What is wrong with an unreadable file is for llama-server to say.
		if trained, err := gguf.ContextLength(m.path); err == nil {
			tokens = min(tokens, trained)
		}
	}
	args := []string{
		"--model", m.path, "--alias", m.name, "--jinja", "--no-webui",
		// Without -np the slots share one context, and requests that each fit
		// it fail together. With it, they get equal parts.
		"-np", strconv.Itoa(slots), "-c", strconv.Itoa(slots * tokens),
	}
	if m.projector != "" {
		args = append(args, "--mmproj", m.projector)
	}
	if accel != cpu {
		args = append(args, "--n-gpu-layers", "999")
	}
	return slices.Concat(args, cfg.Args, []string{"--host", loopback, "--port", port})
}

// freePort picks from below the range that kernels hand out, so that no outgoing
// connection takes the port while the server is down.
func freePort() (string, error) {
	var err error
	for range 100 {
		port := strconv.Itoa(20000 + mathrand.IntN(10000))
		var l net.Listener
		l, err = net.Listen("tcp", net.JoinHostPort(loopback, port))
		if err == nil {
			return port, l.Close()
		}
	}
	return "", fmt.Errorf("find a port for llama-server: %w", err)
}
