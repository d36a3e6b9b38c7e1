package llama

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"respool/gpu/llama/internal/gguf"
	"respool/gpu/llama/internal/hub"
	"respool/internal/provision/download"
)

const (
	// DefaultModel is small, and has both tools and thinking.
	DefaultModel = "Qwen/Qwen3-0.6B-GGUF:Q8_0"
	// FallbackModel stands in where the hub will not serve DefaultModel. It
	// chats, but was not trained to call tools or to think.
	FallbackModel = "HuggingFaceTB/SmolLM2-135M-Instruct"
)

// model is a model on disk, and the id that it is served under.
type model struct {
	name, path, projector string
}

func findModel(ctx context.Context, given string, progress io.Writer) (model, error) {
	if given == "" {
		return defaultModel(ctx, progress)
	}
	info, missing := os.Stat(given)
	if missing == nil {
		return localModel(ctx, given, info, progress)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](missing); ok {
		missing = pathErr.Err
	}
	name, ok := hub.ParseName(given)
	if !ok {
		return model{}, fmt.Errorf("model %s: %w", given, missing)
	}
	// A relative path looks like a hub name, except that its first folder exists.
	owner, _, _ := strings.Cut(given, "/")
	if info, err := os.Stat(owner); err == nil && info.IsDir() && name.Quant == "" {
		return model{}, fmt.Errorf("model %s: %w (it is not taken for a hub name, since there is a folder %s here)", given, missing, owner)
	}
	dir, err := modelsDir()
	if err != nil {
		return model{}, err
	}
	m, err := hub.New(dir, progress).Fetch(ctx, name)
	if err != nil {
		return model{}, fmt.Errorf("model %s: %w, so it was taken for a hub name: %w", given, missing, err)
	}
	return hubModel(name, m), nil
}

func hubModel(name hub.Name, m hub.Model) model {
	return model{name: name.String(), path: m.Files[0], projector: m.Projector}
}

func modelsDir() (string, error) {
	cache, err := download.CacheDir()
	return filepath.Join(cache, "models"), err
}

// defaultModel remembers a refusal, so that later starts need no network and
// serve the same model. A hub that is merely unreachable is asked again.
func defaultModel(ctx context.Context, progress io.Writer) (model, error) {
	dir, err := modelsDir()
	if err != nil {
		return model{}, err
	}
	client := hub.New(dir, progress)
	preferred, _ := hub.ParseName(DefaultModel)
	fallback, _ := hub.ParseName(FallbackModel)
	if m, ok := client.Cached(preferred); ok {
		return hubModel(preferred, m), nil
	}
	refusedMarker := filepath.Join(dir, "default-refused")
	_, haveFallback := client.Cached(fallback)

	reason := "the hub would not serve it earlier"
	if _, err := os.Stat(refusedMarker); err != nil || !haveFallback {
		m, err := client.Fetch(ctx, preferred)
		switch {
		case err == nil:
			return hubModel(preferred, m), nil
		case errors.Is(err, hub.ErrRefused):
			reason = "the hub will not serve it"
			if err := download.Once(ctx, refusedMarker, nil, func() error { return os.WriteFile(refusedMarker, nil, 0o600) }); err != nil {
				return model{}, err
			}
		case haveFallback && ctx.Err() == nil:
			reason = err.Error()
		default:
			return model{}, err
		}
	}
	download.Sayf(progress, "The default model is not available: %s.\n"+
		"Using the smaller %s instead, which was not trained for tools or thinking.\n"+
		"To try the default again, pass --model %s.", reason, FallbackModel, DefaultModel)
	m, err := client.Fetch(ctx, fallback)
	if err != nil {
		return model{}, err
	}
	return hubModel(fallback, m), nil
}

func localModel(ctx context.Context, given string, info fs.FileInfo, progress io.Writer) (model, error) {
	path, err := filepath.Abs(given)
	if err != nil {
		return model{}, err
	}
	// llama-server would take a comma to separate two aliases.
	name := strings.ReplaceAll(strings.TrimSuffix(filepath.Base(path), ".gguf"), ",", "_")
	m := model{name: strings.TrimSpace(name), path: path}
	if info.IsDir() {
		m.path, err = convertFolder(ctx, path, progress)
		if err != nil {
			return model{}, fmt.Errorf("cannot convert the folder %s from safetensors: %w", given, err)
		}
	}
	return m, nil
}

// convertFolder writes to the cache, never the user's folder, and converts again
// when a file there has changed.
func convertFolder(ctx context.Context, folder string, progress io.Writer) (string, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return "", err
	}
	state := sha256.New()
	fmt.Fprintln(state, folder)
	for _, entry := range entries {
		if gguf.IsDescription(entry.Name()) || gguf.IsWeights(entry.Name()) {
			info, err := os.Stat(filepath.Join(folder, entry.Name()))
			if err != nil {
				return "", err
			}
			fmt.Fprintln(state, entry.Name(), info.Size(), info.ModTime().UnixNano())
		}
	}
	cache, err := download.CacheDir()
	if err != nil {
		return "", err
	}
	path := filepath.Join(cache, "converted", fmt.Sprintf("%.8x.gguf", state.Sum(nil)))
	return path, download.Once(ctx, path, progress, func() error {
		download.Sayf(progress, "Converting %s to GGUF", folder)
		return download.WriteFile(path, func(w io.Writer) error { return gguf.Convert(ctx, folder, w) })
	})
}
