package request

import (
	"encoding/json"

	"respool/events"
)

// serviceTier returns the tier that a service_tier field asks for, which is empty for the default one.
// No value is an error: providers keep adding tiers, and the response names the one that it got.
func serviceTier(field json.RawMessage) string {
	var name string
	if err := json.Unmarshal(field, &name); err != nil {
		return ""
	}
	switch name {
	case "priority", "fast":
		return events.TierPriority
	case "flex":
		return events.TierFlex
	}
	return ""
}
