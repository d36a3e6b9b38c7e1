package report

import (
	"testing"

	"github.com/stretchr/testify/require"

	"respool/events"
)

func TestTheStateOfAnEngine(t *testing.T) {
	models := []string{"m"}
	for want, engine := range map[string]events.EngineState{
		"up":                          {Models: models},
		"down":                        {},
		"down (no connection)":        {Health: "down", Reason: "no connection"},
		"out (HTTP 500)":              {Models: models, Health: "out", Reason: "HTTP 500", Slots: 1, OfferedSlots: 8},
		"on trial (hung up)":          {Models: models, Health: "on_trial", Reason: "hung up", Slots: 1, OfferedSlots: 8},
		"busy (HTTP 429)":             {Models: models, Health: "busy", Reason: "HTTP 429", OfferedSlots: 8},
		"up (2 of 8 slots, HTTP 429)": {Models: models, Health: "up", Reason: "HTTP 429", Slots: 2, OfferedSlots: 8},
	} {
		require.Equal(t, want, stateOf(engine))
	}
}
