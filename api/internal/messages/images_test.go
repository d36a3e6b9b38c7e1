package messages

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestOnlyARefusalOfImagesGetsTheWordsThatMakeClaudeCodeDropThem(t *testing.T) {
	prompt := &events.Prompt{Items: []events.Item{{Type: events.Message, Content: []events.Part{{Type: events.InputImage}}}}}
	refusal := events.Model{Lacks: []events.Feature{events.FeatureImages}}.Refusal(prompt)
	require.Contains(t, string(events.JSON(envelope(refusal))), `"message":"Could not process image: The engine behind`)
	require.NotContains(t, string(events.JSON(envelope(events.Invalid("input", "No.")))), "Could not")
}
