package enginecheck

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"respool/events"
	"respool/gpu"
	"respool/internal/enginerelay"
	"respool/internal/terminal"
)

// maxListedModels is how many of an engine's models an error names.
const maxListedModels = 20

// connect finds the model, and puts a relay before its engine.
func connect(ctx context.Context, config Config) (*battery, Subject, error) {
	engineConfig := gpu.Config{URL: config.URL, Key: config.Key, Timeout: config.EngineTimeout, Parsers: map[string]string{"": config.Parser}}
	// The engine is first asked directly, because the relay would turn every failure to reach it into a 502.
	direct, err := findModel(ctx, engineConfig, config.Model)
	if err != nil {
		return nil, Subject{}, err
	}
	root, err := url.Parse(direct.engine.String())
	if err != nil {
		return nil, Subject{}, err
	}
	relay, err := enginerelay.Start(root)
	if err != nil {
		return nil, Subject{}, fmt.Errorf("start the relay: %w", err)
	}
	engineConfig.URL = withCredentialsOf(config.URL, relay.URL)
	relayed, err := findModel(ctx, engineConfig, config.Model)
	if err != nil {
		relay.Close()
		return nil, Subject{}, err
	}
	model := relayed.model
	b := &battery{
		config: config, engine: relayed.engine, relay: relay, model: model, sharesCache: relayed.sharesCache, replies: map[string]*reply{},
	}
	return b, Subject{URL: direct.engine.String(), Engine: model.Engine, Model: model.Name, Parser: config.Parser}, nil
}

// withCredentialsOf returns the relay's URL with the user, password and query of the engine's. gpu.New has checked that one.
func withCredentialsOf(engineURL, relayURL string) string {
	text := strings.TrimSpace(engineURL)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	engine, _ := url.Parse(text)
	relay, _ := url.Parse(relayURL)
	relay.User, relay.RawQuery = engine.User, engine.RawQuery
	return relay.String()
}

// A servedModel is a model, with its engine.
type servedModel struct {
	engine      *gpu.Engine
	model       events.Model
	sharesCache bool
}

func findModel(ctx context.Context, config gpu.Config, name string) (servedModel, error) {
	engine, err := gpu.New(config)
	if err != nil {
		return servedModel{}, err
	}
	offer, err := engine.Probe(ctx)
	if err != nil {
		return servedModel{}, fmt.Errorf("the engine at %s is not ready: %s", engine, terminal.Plain(err.Error()))
	}
	model, err := chooseModel(offer.Models, name)
	return servedModel{engine: engine, model: model, sharesCache: offer.SharesCache}, err
}

func chooseModel(models []events.Model, name string) (events.Model, error) {
	var names []string
	sources := map[string]bool{}
	for _, model := range models {
		if model.Name == name {
			return model, nil
		}
		names = append(names, terminal.Plain(model.Name))
		sources[model.SourceName()] = true
	}
	if len(names) > maxListedModels {
		names = append(names[:maxListedModels], "…")
	}
	switch {
	case name != "":
		return events.Model{}, fmt.Errorf("the engine has no model %q; it has %s", name, strings.Join(names, ", "))
	case len(sources) > 1:
		return events.Model{}, fmt.Errorf("the engine has several models, so choose one with --model: %s", strings.Join(names, ", "))
	}
	return models[0], nil
}
