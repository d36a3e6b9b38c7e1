package testkit

import (
	"fmt"

	"respool/events"
	"respool/internal/logcheck"
)

// CheckLog checks what every whole log must satisfy, and returns the response that it ends with.
func CheckLog(log []events.Event) (*events.Response, error) { return logcheck.Whole(log) }

// Outline returns each item as "type status text", for comparing outputs.
func Outline(items []events.Item) []string {
	var lines []string
	for _, item := range items {
		lines = append(lines, fmt.Sprintf("%s %s %s%s", item.Type, item.Status, item.Name, item.Text()))
	}
	return lines
}
