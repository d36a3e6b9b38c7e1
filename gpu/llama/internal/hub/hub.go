// Package hub turns the name of a model on Hugging Face, or a mirror of it, into
// GGUF files in respool's cache. It owns the choice of files and the record that
// makes a second use offline. It never fetches a model other than the one named.
package hub

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"respool/gpu/llama/internal/gguf"
	"respool/internal/provision/download"
)

// ErrRefused means that the hub answered, and will not serve the model.
var ErrRefused = errors.New("the hub will not serve it")

// Model is a model on disk, by absolute paths.
type Model struct {
	// Files are the GGUF file, or its parts in order.
	Files []string `json:"files"`
	// Projector is the GGUF file for images, if there is one.
	Projector string `json:"projector,omitempty"`
}

// Client fetches models into one folder.
type Client struct {
	endpoint, token string
	dir             string
	progress        io.Writer
}

// New returns a client for $HF_ENDPOINT and $HF_TOKEN that keeps models under
// the absolute path dir. Progress may be nil.
func New(dir string, progress io.Writer) *Client {
	return &Client{
		endpoint: strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		token:    strings.TrimSpace(os.Getenv("HF_TOKEN")),
		dir:      dir,
		progress: progress,
	}
}

// Cached returns a model that Fetch has finished, if it is all still there.
func (c *Client) Cached(name Name) (Model, bool) {
	var m Model
	data, err := os.ReadFile(c.record(name))
	if err != nil || json.Unmarshal(data, &m) != nil || len(m.Files) == 0 {
		return Model{}, false
	}
	// The record's paths are relative, so that the cache can be moved.
	m = m.under(c.repoDir(name))
	for _, path := range append([]string{m.Projector}, m.Files...) {
		if _, err := os.Stat(path); path != "" && err != nil {
			return Model{}, false
		}
	}
	return m, true
}

// Fetch downloads the model, and converts it if the repository has only
// safetensors. A cached model is not checked for updates.
func (c *Client) Fetch(ctx context.Context, name Name) (Model, error) {
	if m, ok := c.Cached(name); ok {
		return m, nil
	}
	m, err := c.fetch(ctx, name)
	if err != nil {
		return Model{}, fmt.Errorf("fetch %s: %w", name, err)
	}
	return m, nil
}

func (c *Client) fetch(ctx context.Context, name Name) (Model, error) {
	files, err := c.list(ctx, name.Repo)
	if err != nil {
		return Model{}, err
	}
	chosen, err := choose(name, files)
	if err != nil {
		return Model{}, err
	}
	version := chosen.version()
	dir := filepath.Join(c.repoDir(name), version)

	var m Model
	if len(chosen.parts) == 0 {
		m.Files = []string{filepath.Join(version, "converted-Q8_0.gguf")}
		err = c.convert(ctx, name.Repo, chosen, filepath.Join(c.repoDir(name), m.Files[0]))
	} else {
		for _, f := range chosen.parts {
			m.Files = append(m.Files, f.in(version))
		}
		for _, f := range chosen.projector {
			m.Projector = f.in(version)
		}
		err = c.download(ctx, name.Repo, dir, slices.Concat(chosen.parts, chosen.projector))
	}
	if err != nil {
		return Model{}, err
	}
	// A record that is here already may name files that have since been removed.
	_ = os.Remove(c.record(name))
	err = download.Once(ctx, c.record(name), nil, func() error {
		return download.WriteFile(c.record(name), func(w io.Writer) error { return json.NewEncoder(w).Encode(m) })
	})
	return m.under(c.repoDir(name)), err
}

func (c *Client) convert(ctx context.Context, repo string, chosen choice, to string) error {
	return download.Once(ctx, to, c.progress, func() error {
		source := filepath.Join(filepath.Dir(to), "source")
		if err := c.download(ctx, repo, source, chosen.description); err != nil {
			return err
		}
		// A model that cannot be converted is refused before its weights are downloaded.
		if err := gguf.Check(source); err != nil {
			return fmt.Errorf("cannot convert its safetensors: %w", err)
		}
		if err := c.download(ctx, repo, source, chosen.weights); err != nil {
			return err
		}
		download.Sayf(c.progress, "Converting %s to GGUF", repo)
		if err := download.WriteFile(to, func(w io.Writer) error { return gguf.Convert(ctx, source, w) }); err != nil {
			return fmt.Errorf("cannot convert its safetensors: %w", err)
		}
		return os.RemoveAll(source)
	})
}

func (c *Client) repoDir(name Name) string { return filepath.Join(c.dir, name.Repo) }

func (c *Client) record(name Name) string {
	return filepath.Join(c.repoDir(name), url.PathEscape(cmp.Or(name.File, strings.ToUpper(name.Quant), "default"))+".json")
}

// version names a folder after the content of the files, so that two names for
// one model share it and two revisions never mix.
func (c choice) version() string {
	h := sha256.New()
	for _, f := range slices.Concat(c.parts, c.projector, c.description, c.weights) {
		fmt.Fprintln(h, f.Path, f.OID, f.LFS.OID)
	}
	return fmt.Sprintf("%.6x", h.Sum(nil))
}

func (m Model) under(dir string) Model {
	var joined Model
	for _, path := range m.Files {
		joined.Files = append(joined.Files, filepath.Join(dir, path))
	}
	if m.Projector != "" {
		joined.Projector = filepath.Join(dir, m.Projector)
	}
	return joined
}
