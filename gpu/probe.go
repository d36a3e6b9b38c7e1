package gpu

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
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
	// SharesCache says that the engine takes no salt, so that all tenants share any prompt cache that it has.
	SharesCache bool
}

// Probe asks the engine what it serves. An error means that it should be given
// no work for now.
func (e *Engine) Probe(ctx context.Context) (Offer, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	models, onDemand, err := e.listModels(ctx)
	if err != nil {
		return Offer{}, err
	}
	kind := kindOf(models[0].Engine)
	if kind.healthRoute != "" {
		// Any other error may mean that there is no such route.
		if err := e.call(ctx, kind.healthRoute, nil, nil); statusOf(err) == http.StatusServiceUnavailable {
			return Offer{}, err
		}
	}
	perModel := onDemand && kind.reportsPerModel
	e.reportsPerModel.Store(perModel)

	var report selfReport
	slots := 0
	for i, model := range models {
		switch {
		case perModel:
			report, err = e.askReport(ctx, kind.reportRoute+modelQuery(model, false))
		case i == 0 && kind.reportRoute != "":
			report, err = e.askReport(ctx, kind.reportRoute)
		}
		if err != nil {
			return Offer{}, err
		}
		models[i] = e.describe(model, report)
		slots = max(slots, report.slots())
	}
	if perModel {
		// Until a model is loaded its slots are unknown, and one is enough to have it loaded.
		slots = max(slots, 1)
	}
	return Offer{Models: models, Slots: cmp.Or(e.config.Slots, slots, kind.slots, defaultSlots), SharesCache: !kind.cache.salts()}, nil
}

// describe returns the model with what its kind and its engine's report say of it.
func (e *Engine) describe(model events.Model, report selfReport) events.Model {
	kind := kindOf(model.Engine)
	parsedByRespool := e.Format(model) != ""
	model.Context = cmp.Or(report.Settings.Context, model.Context)
	model.EnforcesSchema = kind.enforcesSchema
	model.Lacks = append(kind.allLacks(), report.lacks(parsedByRespool)...)
	if parsedByRespool && kind.raw.viaCompletions {
		// That route knows nothing of tools.
		model.Lacks = slices.DeleteFunc(model.Lacks, func(f events.Feature) bool { return f == events.FeatureLogprobsWithTools })
	}
	return model
}

// loaded has the engine load a model that it had not loaded when it was probed, and returns the model with what is known then.
func (e *Engine) loaded(ctx context.Context, model events.Model) events.Model {
	if !e.reportsPerModel.Load() || model.Context > 0 {
		return model
	}
	ctx, cancel := context.WithTimeout(ctx, e.config.Timeout)
	defer cancel()
	report, _ := e.askReport(ctx, kindOf(model.Engine).reportRoute+modelQuery(model, true)) // the next request meets an outage too
	return e.describe(model, report)
}

func modelQuery(model events.Model, load bool) string {
	return "?" + url.Values{"model": {model.SourceName()}, "autoload": {strconv.FormatBool(load)}}.Encode()
}

// askReport returns an empty report if the engine answers with an error, as it
// does for a model that is not loaded, and as a proxy does that lacks the route.
func (e *Engine) askReport(ctx context.Context, route string) (selfReport, error) {
	var report selfReport
	if err := e.call(ctx, route, nil, &report); isOutage(err) {
		return selfReport{}, err
	}
	return report, nil
}

// A selfReport is what an engine says of itself on its kind's reportRoute. Any field may be missing.
type selfReport struct {
	// These are llama-server's.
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

	// CallParser is SGLang's, and is null if it was started without one.
	CallParser json.RawMessage `json:"tool_call_parser"`
	// Scheduler is vllm-mlx's, and is "batched" if it serves many requests at once.
	Scheduler string `json:"engine_type"`
}

// slots returns zero if the report does not say.
func (r selfReport) slots() int {
	if r.Scheduler == "batched" {
		return defaultSlots
	}
	return r.Slots
}

func (r selfReport) lacks(parsedByRespool bool) []events.Feature {
	var lacks []events.Feature
	if vision := r.Modalities.Vision; vision != nil && !*vision {
		lacks = append(lacks, events.FeatureImages)
	}
	if tools := r.Template.Tools; tools != nil && !*tools {
		lacks = append(lacks, events.FeatureTools)
	}
	if string(r.CallParser) == "null" {
		// A forced call is written to the engine's own grammar, which is in no raw format.
		lacks = append(lacks, events.FeatureForcedCall)
		if !parsedByRespool {
			lacks = append(lacks, events.FeatureCallParser)
		}
	}
	return lacks
}
