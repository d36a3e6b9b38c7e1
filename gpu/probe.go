package gpu

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"respool/events"
)

const (
	defaultSlots = 64
	probeTimeout = 10 * time.Second
)

// An Offer is what a healthy engine serves.
type Offer struct {
	Models []events.Model
	Slots  int
}

// Probe asks the engine what it serves. An error means that it should be given
// no work for now.
func (e *Engine) Probe(ctx context.Context) (Offer, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	models, err := e.listModels(ctx)
	if err != nil {
		return Offer{}, err
	}
	kind := kindOf(models[0].Engine)
	if kind.healthRoute != "" {
		if err := e.call(ctx, kind.healthRoute, nil, nil); statusOf(err) == http.StatusServiceUnavailable {
			return Offer{}, err
		}
	}
	var props llamaProps
	if kind.hasProps {
		// An HTTP error may be a proxy that does not pass this route on. No reply at all is an outage.
		if err := e.call(ctx, "/props", nil, &props); err != nil && statusOf(err) == 0 {
			return Offer{}, err
		}
	}
	for i := range models {
		model := &models[i]
		model.Context = cmp.Or(props.Settings.Context, model.Context)
		model.Lacks = append(kindOf(model.Engine).allLacks(), props.lacks()...)
		if e.format(*model) != "" && kindOf(model.Engine).raw.viaCompletions {
			model.Lacks = slices.DeleteFunc(model.Lacks, func(f events.Feature) bool { return f == events.FeatureLogprobsWithTools })
		}
	}
	return Offer{Models: models, Slots: cmp.Or(e.config.Slots, props.Slots, defaultSlots)}, nil
}

func (e *Engine) listModels(ctx context.Context) ([]events.Model, error) {
	var list struct {
		Data []struct {
			ID      string `json:"id"`
			OwnedBy string `json:"owned_by"`
			// Context is a number, which some engines quote.
			Context json.RawMessage `json:"max_model_len"`
		} `json:"data"`
	}
	if err := e.call(ctx, "/v1/models", nil, &list); err != nil {
		if status := statusOf(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
			return nil, fmt.Errorf("%w; give its key with --engine-key", err)
		}
		return nil, fmt.Errorf("list its models: %w", err)
	}
	var models []events.Model
	for _, entry := range list.Data {
		tokens, _ := strconv.Atoi(strings.Trim(string(entry.Context), `"`)) // zero is unknown
		for _, alias := range e.config.Aliases[entry.ID] {
			models = append(models, events.Model{Name: alias, Source: entry.ID, Engine: kindName(entry.OwnedBy), Context: tokens})
		}
		if entry.ID != "" && !strings.ContainsRune(entry.ID, 0) && e.config.Aliases[entry.ID] == nil {
			models = append(models, events.Model{Name: entry.ID, Engine: kindName(entry.OwnedBy), Context: tokens})
		}
	}
	if len(models) == 0 {
		return nil, errors.New("its /v1/models lists no model")
	}
	// Ollama names itself only on models of its own library, so one of those identifies it for all.
	if slices.ContainsFunc(models, func(m events.Model) bool { return m.Engine == ollama }) {
		for i := range models {
			models[i].Engine = ollama
		}
	}
	slices.SortStableFunc(models, func(a, b events.Model) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(models, func(a, b events.Model) bool { return a.Name == b.Name }), nil
}

// kindName returns the name of the kind that a value of owned_by identifies, or else that value.
func kindName(ownedBy string) string {
	owner := strings.ToLower(ownedBy)
	for name, kind := range kinds {
		if slices.Contains(kind.owners, owner) {
			return name
		}
	}
	return owner
}

// llamaProps is llama-server's /props. Older builds lack some of it.
type llamaProps struct {
	Slots    int `json:"total_slots"`
	Settings struct {
		Context int `json:"n_ctx"`
	} `json:"default_generation_settings"`
	Modalities struct {
		Vision *bool `json:"vision"`
	} `json:"modalities"`
	Template struct {
		Tools *bool `json:"supports_tools"`
	} `json:"chat_template_caps"`
}

func (p *llamaProps) lacks() []events.Feature {
	var lacks []events.Feature
	if vision := p.Modalities.Vision; vision != nil && !*vision {
		lacks = append(lacks, events.FeatureImages)
	}
	if tools := p.Template.Tools; tools != nil && !*tools {
		lacks = append(lacks, events.FeatureTools)
	}
	return lacks
}
