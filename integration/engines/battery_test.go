//go:build engines

package engines

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/integration/internal/rig"
)

// A report is the JSON that check-engine prints.
type report struct {
	Engine  string
	Results []struct {
		Check, Outcome, Detail string
		Cuts                   struct {
			Possible, Tried, Right int
			Ways                   map[string]int
		}
		Examples []string
	}
}

// A run is one battery, which must find nothing false.
type run struct {
	engine, model, flags string
	// everyCut are the checks that must be right at each of their cuts, and holds those that must only hold.
	everyCut, holds string
	// longWay is a way in which a long answer must have been continued, if it matters.
	longWay string
}

const (
	shortContinuations = "continuation/answer continuation/thought continuation/call continuation/json "
	cutByBudget        = "endings/answer endings/json calls/cut "
	basics             = "flags/tool-parser flags/reasoning-parser calls/auto stop/sequence usage/reported "
	forcing            = "calls/forced calls/named json/schema json/with-tools "
)

var runs = []run{
	{engine: "llama-server", model: "scripted", everyCut: shortContinuations + cutByBudget, holds: basics + forcing},
	{
		engine: "llama-server", model: "scripted", flags: "--parser qwen3 --only calls,continuation",
		everyCut: shortContinuations + "calls/cut",
	},
	{
		engine: "llama-server", model: "smol", flags: "--max-tokens 32 --max-cuts 4 --only continuation/long",
		holds: "continuation/long", longWay: "text",
	},
	{engine: "ollama", model: "scripted", everyCut: shortContinuations + cutByBudget, holds: basics},
	{
		engine: "ollama", model: "twocalls", flags: "--max-tokens 40 --only calls/cut,continuation/call",
		everyCut: "calls/cut continuation/call",
	},
	{engine: "mlx-lm", model: "scripted", everyCut: "endings/answer calls/cut", holds: basics},
}

// The runs do not run in parallel, so that each has the machine's cores and ends well within its time limit.
func TestBattery(t *testing.T) {
	for _, r := range runs {
		t.Run(strings.Join([]string{r.engine, r.model, r.flags}, " "), func(t *testing.T) {
			found, code := r.run(t)
			// Ollama 0.24 can hang for good when a client leaves. That is no fault of respool's, so it gets a new start.
			for tries := 1; tries < 3 && found.ranOutOfTime(); tries++ {
				t.Log("the engine did not finish the battery in time, and is started again")
				found, code = r.run(t)
			}
			r.check(t, found)
			require.Zero(t, code)
		})
	}
}

// run starts the engine, and returns the battery's report and exit code.
func (r run) run(t *testing.T) (found report, code int) {
	url, name := serve(t, r.engine, r.model)
	args := []string{"check-engine", url, "--model", name, "--json", "--time-limit", "80s"}
	ended := rig.Run(t, "", slices.Concat(args, strings.Fields(r.flags))...)
	require.NoError(t, json.Unmarshal([]byte(ended.Stdout), &found), ended.Stderr)
	return found, ended.Code
}

func (r report) ranOutOfTime() bool {
	for _, result := range r.Results {
		if result.Outcome == "untested" && strings.Contains(result.Detail, "--time-limit") {
			return true
		}
	}
	return false
}

func (r run) check(t *testing.T, found report) {
	everyCut := strings.Fields(r.everyCut)
	mustHold := slices.Concat(everyCut, strings.Fields(r.holds))
	var held []string
	for _, result := range found.Results {
		t.Logf("%-9s %-23s %s %s", result.Outcome, result.Check, result.Detail, strings.Join(result.Examples, "; "))
		assert.NotEqual(t, "fails", result.Outcome, result.Check)
		if result.Outcome == "holds" {
			held = append(held, result.Check)
		}
		if slices.Contains(everyCut, result.Check) {
			assert.Equal(t, result.Cuts.Possible, result.Cuts.Right, result.Check)
		}
		if result.Check == "continuation/long" && r.longWay != "" {
			assert.Positive(t, result.Cuts.Ways[r.longWay], "ways: %v", result.Cuts.Ways)
		}
	}
	assert.Subset(t, held, mustHold)
}
