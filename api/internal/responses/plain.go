package responses

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"respool/api/internal/request"
	"respool/events"
)

// plainItems returns a history as the items that chat templates have a place for:
// messages, thoughts, and calls with their outputs. It reuses the list's memory.
func plainItems(items []events.Item) []events.Item {
	plain := items[:0]
	for _, item := range items {
		if !isOnlyForTheServer(item) {
			plain = append(plain, plainItem(item))
		}
	}
	return plain
}

// isOnlyForTheServer reports whether an item has nothing for the model to read.
func isOnlyForTheServer(item events.Item) bool {
	switch item.Type {
	case events.AdditionalTools, events.ConfigurationUpdate, events.ClockCall:
		return true
	case events.ToolSearchCall, events.ToolSearchOutput:
		// A search that a provider ran has no call id. The tools that it found are offered all the same.
		return item.CallID == ""
	default:
		return false
	}
}

func plainItem(item events.Item) events.Item {
	switch {
	case item.Type == events.AgentMessage:
		heading := fmt.Sprintf("Message from %s to %s:", cmp.Or(item.Author, "another agent"), cmp.Or(item.Recipient, "you"))
		return message(events.User, slices.Concat(textParts(heading), item.Content))
	case item.Type == events.ClockCallOutput:
		return timeMessage(item.Text())
	case item.Type == events.ToolSearchCall:
		item.Type, item.Name = events.FunctionCall, events.ToolSearchFunction
	case item.Type == events.ToolSearchOutput:
		item.Type, item.Output, item.Tools = events.FunctionCallOutput, &events.CallOutput{Text: searchResult(item.Tools)}, nil
	case item.Type.IsOutput() && item.CallID == "":
		return outputAsContext(item)
	}
	return item
}

// outputAsContext turns an output that answers no call into a user's message, since chat templates refuse a result without its call.
func outputAsContext(item events.Item) events.Item {
	opening := "<tool_output>"
	if item.Name != "" {
		opening = fmt.Sprintf("<tool_output name=%q>", events.FunctionName(item.Namespace, item.Name))
	}
	content := item.Output.Parts
	if content == nil {
		content = textParts(item.Output.Text)
	}
	return message(events.User, slices.Concat(textParts(opening), content, textParts("</tool_output>")))
}

// searchResult names the functions that a search found.
func searchResult(found []events.Tool) string {
	var lines []string
	for _, tool := range found {
		if tool.Type != events.ToolNamespace {
			lines = append(lines, request.FoundTool(cmp.Or(tool.Name, tool.Type)))
		}
		for _, member := range tool.Tools {
			lines = append(lines, request.FoundTool(events.FunctionName(tool.Name, member.Name)))
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), "No tool was found.")
}

func timeMessage(timestamp string) events.Item {
	return message(events.Developer, textParts("The current time is "+timestamp+"."))
}

func message(role events.Role, parts []events.Part) events.Item {
	return events.Item{Type: events.Message, Status: events.Completed, Role: role, Content: parts}
}

func textParts(text string) []events.Part { return []events.Part{{Type: events.InputText, Text: text}} }
