package gateway

import (
	"slices"

	"respool/events"
)

// withQuestion adds an empty message to a warm-up that has none from the user.
// Codex warms up with only its instructions and tools, and chat templates refuse such a prompt.
func withQuestion(items []events.Item) []events.Item {
	if slices.ContainsFunc(items, func(item events.Item) bool { return item.Role == events.User }) {
		return items
	}
	empty := []events.Part{{Type: events.InputText}}
	return append(items, events.Item{Type: events.Message, Status: events.Completed, Role: events.User, Content: empty})
}
