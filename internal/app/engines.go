package app

import (
	"context"
	"os"

	"respool/gpu"
	"respool/gpu/llama"
)

func (p *process) newEngine(url, key string) (*gpu.Engine, error) {
	parsers, err := p.Worker.parsers()
	if err != nil {
		return nil, err
	}
	return gpu.New(gpu.Config{URL: url, Key: key, Slots: p.Worker.Concurrency, Timeout: p.Worker.EngineTimeout, Parsers: parsers})
}

// outsideEngines checks the worker's flags before anything slow has begun.
func (p *process) outsideEngines() ([]*gpu.Engine, error) {
	if p.Worker == nil {
		return nil, nil
	}
	var engines []*gpu.Engine
	for _, url := range p.Worker.Engine {
		engine, err := p.newEngine(url, p.Worker.EngineKey)
		if err != nil {
			return nil, err
		}
		engines = append(engines, engine)
	}
	_, err := p.Worker.parsers()
	return engines, err
}

// launch adds a llama-server, if a model was named or there is no other engine.
func (p *process) launch(ctx context.Context, engines []*gpu.Engine) ([]*gpu.Engine, error) {
	role := p.Worker
	if role.Model == "" && len(engines) > 0 {
		return engines, nil
	}
	server, err := llama.Prepare(ctx, llama.Config{
		Model: role.Model, Slots: role.Concurrency, Context: role.Context, Binary: role.LlamaServer, Args: role.LlamaArg,
		Progress: os.Stderr, Log: p.log,
	})
	if err != nil {
		return nil, err
	}
	engine, err := p.newEngine(server.URL(), server.Key())
	if err != nil {
		return nil, err
	}
	p.spawn(server.Run)
	p.launched = true
	return append(engines, engine), nil
}
