package codex

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/store"
)

func TestTheCatalogSaysOnlyWhatIsKnown(t *testing.T) {
	catalog := CatalogOf([]store.KnownModel{
		{Model: events.Model{Name: "small", Context: 8192, Lacks: []events.Feature{events.FeatureImages}}},
		{Model: events.Model{Name: "unknown"}},
	})
	small, unknown := catalog.Models[0], catalog.Models[1]
	require.Equal(t, 8192, small.Context)
	require.Equal(t, 1024, small.Truncation.Limit)
	require.Equal(t, []string{"text"}, small.Modalities)

	require.NotContains(t, string(events.JSON(unknown)), "context_window")
	require.Equal(t, maxToolOutput, unknown.Truncation.Limit)
	require.Equal(t, []string{"text", "image"}, unknown.Modalities)

	require.JSONEq(t, `{"models":[]}`, string(events.JSON(CatalogOf(nil))))
}
