package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"respool/events"
	"respool/gpu"
	"respool/gpu/llama"
)

// outsideEngines checks the worker's flags before anything slow has begun.
func (p *process) outsideEngines() (engines []*gpu.Engine, err error) {
	role := p.Worker
	if role == nil {
		return nil, nil
	}
	p.engineConfig = gpu.Config{Slots: role.Concurrency, Timeout: role.EngineTimeout}
	if p.engineConfig.Parsers, err = role.parsers(); err != nil {
		return nil, err
	}
	if p.engineConfig.Aliases, err = role.aliases(); err != nil {
		return nil, err
	}
	for _, url := range role.Engine {
		if engines, err = p.addEngine(engines, url, role.EngineKey); err != nil {
			return nil, err
		}
	}
	return engines, nil
}

func (p *process) addEngine(engines []*gpu.Engine, url, key string) ([]*gpu.Engine, error) {
	config := p.engineConfig
	config.URL, config.Key = url, key
	engine, err := gpu.New(config)
	return append(engines, engine), err
}

// launch adds llama-servers, if a model was named or there is no other engine.
func (p *process) launch(ctx context.Context, engines []*gpu.Engine) ([]*gpu.Engine, error) {
	role := p.Worker
	if role.Model == "" && len(engines) > 0 {
		return engines, nil
	}
	devices := []string{""}
	if role.PerGPU {
		var err error
		if devices, err = visibleGPUs(ctx); err != nil {
			return nil, fmt.Errorf("--per-gpu: %w", err)
		}
	}
	for _, device := range devices {
		server, err := llama.Prepare(ctx, llama.Config{
			Model: role.Model, Slots: role.Concurrency, Context: role.Context, Binary: role.LlamaServer, Args: role.llamaArgs(),
			GPU: device, Progress: os.Stderr, Log: p.log,
		})
		if err != nil {
			return nil, err
		}
		if engines, err = p.addEngine(engines, server.URL(), server.Key()); err != nil {
			return nil, err
		}
		p.spawn(server.Run)
	}
	p.launched = true
	return engines, nil
}

// visibleGPUs gives the ids of the GPUs that CUDA_VISIBLE_DEVICES leaves, which
// nvidia-smi itself ignores.
func visibleGPUs(ctx context.Context) ([]string, error) {
	gpus, err := gpu.Discover(ctx)
	if err != nil {
		return nil, err
	}
	if list, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set {
		visible := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
		gpus = slices.DeleteFunc(gpus, func(g events.GPU) bool {
			return !slices.ContainsFunc(visible, func(v string) bool { return v == strconv.Itoa(g.Index) || strings.HasPrefix(g.UUID, v) })
		})
	}
	if len(gpus) == 0 {
		return nil, errors.New("no NVIDIA GPU is visible")
	}
	ids := make([]string, len(gpus))
	for i, g := range gpus {
		ids[i] = g.UUID
	}
	return ids, nil
}
