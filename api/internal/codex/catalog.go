// Package codex has what only Codex needs of the API.
package codex

import (
	_ "embed"
	"net/http"
	"slices"
	"strings"

	"respool/events"
	"respool/store"
)

// instructions is the system prompt. Codex has none of its own for a model of a catalog.
//
//go:embed instructions.txt
var instructions string

// maxToolOutput is how many tokens of a tool's output Codex keeps for OpenAI's models.
const maxToolOutput = 10_000

// A Catalog is Codex's form of the list of models.
type Catalog struct {
	Models []model `json:"models"`
}

// A model has every field that some release of Codex requires. Codex drops the whole catalog if one is missing.
type model struct {
	Slug           string `json:"slug"`
	DisplayName    string `json:"display_name"`
	Visibility     string `json:"visibility"`
	Priority       int    `json:"priority"`
	SupportedInAPI bool   `json:"supported_in_api"`
	Instructions   string `json:"base_instructions"`

	// Both are left out if the engine does not report its context.
	Context    int `json:"context_window,omitzero"`
	MaxContext int `json:"max_context_window,omitzero"`

	Modalities []string `json:"input_modalities"`
	Efforts    []effort `json:"supported_reasoning_levels"`
	Summaries  bool     `json:"supports_reasoning_summaries"`
	Verbosity  bool     `json:"support_verbosity"`
	Tiers      []tier   `json:"service_tiers"`

	Shell             string     `json:"shell_type"`
	ApplyPatch        string     `json:"apply_patch_tool_type"`
	ParallelCalls     bool       `json:"supports_parallel_tool_calls"`
	ExperimentalTools []string   `json:"experimental_supported_tools"`
	Truncation        truncation `json:"truncation_policy"`
}

type effort struct {
	Effort      string `json:"effort"`
	Description string `json:"description"`
}

type tier struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Description string `json:"description"`
}

type truncation struct {
	Mode  string `json:"mode"`
	Limit int    `json:"limit"`
}

// CatalogOf describes models to Codex, which takes the first for its default.
func CatalogOf(known []store.KnownModel) Catalog {
	catalog := Catalog{Models: make([]model, len(known))}
	for i, m := range known {
		catalog.Models[i] = describe(m, i)
	}
	return catalog
}

func describe(m store.KnownModel, priority int) model {
	out := model{
		Slug: m.Name, DisplayName: m.Name, Visibility: "list", Priority: priority, SupportedInAPI: true, Instructions: instructions,
		Context: m.Context, MaxContext: m.Context, Modalities: []string{"text"}, Summaries: true,
		Efforts: []effort{{"low", "Thinks briefly"}, {"medium", "Thinks for longer"}, {"high", "Thinks for longest"}},
		Tiers:   []tier{{"priority", "Fast", "Runs before other requests"}, {"flex", "Flex", "Runs after other requests"}},
		Shell:   "unified_exec", ApplyPatch: "freeform", ParallelCalls: true, ExperimentalTools: []string{},
		Truncation: truncation{Mode: "tokens", Limit: maxToolOutput},
	}
	if m.Context > 0 {
		// One command's output must not fill a small context.
		out.Truncation.Limit = min(maxToolOutput, m.Context/8)
	}
	readsImages := func(variant events.Model) bool { return variant.Has(events.FeatureImages) }
	if readsImages(m.Model) || slices.ContainsFunc(m.Variants, readsImages) {
		out.Modalities = append(out.Modalities, "image")
	}
	return out
}

// Sent reports whether a request's headers are Codex's.
func Sent(header http.Header) bool {
	for name := range header {
		if strings.HasPrefix(name, "X-Codex-") {
			return true
		}
	}
	return false
}
