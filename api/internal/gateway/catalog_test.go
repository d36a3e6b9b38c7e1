package gateway_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit"
)

func TestAModelIsKnownFromItsAnnouncementForADay(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const fields = `"model":"new","input":"hi"`
	problem := f.refusal(fields, http.StatusNotFound)
	require.Equal(t, "model_not_found", problem.Code)
	require.Equal(t, `The model "new" does not exist. The known models are "m".`, problem.Message)

	// The refusal has just cached a list without it.
	f.announce(events.Model{Name: "new"})
	require.Equal(t, "new", f.prepare(fields).Prompt.Request.Model)

	testkit.Exec(t, f.databaseURL, `UPDATE models SET seen_at = now() - interval '25 hours'`)
	testkit.Until(t, "the cached list expires", func() bool {
		_, err := f.Model(t.Context(), "new")
		return err != nil
	})
	require.Contains(t, f.refusal(fields, http.StatusNotFound).Message, "No worker has announced a model yet.")
}

func TestARequestIsRefusedForAFeatureThatItsEngineLacks(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.announce(events.Model{Name: "plain", Lacks: []events.Feature{events.FeatureTools}})
	const withTools = `"input":"hi","tools":[{"type":"function","name":"tide"}]`
	require.Equal(t, "tools", f.refusal(`"model":"plain",`+withTools, http.StatusBadRequest).Param)
	require.Len(t, f.prepare(withTools).Prompt.Request.Tools, 1)
}

func TestCountingTokensNeedsAWorker(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	_, err := f.Count(t.Context(), f.prepare(`"input":"hi"`))
	require.Contains(t, requireProblem(t, err, http.StatusServiceUnavailable).Message, `No worker of model "m"`)
}
