package request

import (
	"slices"

	"respool/events"
)

// maxHosted keeps the header that names the hosted tools short.
const maxHosted = 16

// Function checks a function tool. schemaField is the dialect's name for its schema, for error messages.
func (c *Checker) Function(path, schemaField string, tool events.Tool) events.Tool {
	c.Require(path+".name", tool.Name != "")
	return events.Tool{
		Type: events.ToolFunction, Name: tool.Name, Description: tool.Description,
		Parameters: c.Object(path+"."+schemaField, tool.Parameters), Strict: tool.Strict,
	}
}

// Distinct checks that the name of the tool at path is not one that an earlier tool of its list has taken.
func (c *Checker) Distinct(path, name string, taken bool) {
	if taken {
		c.Invalid(path+".name", "repeats the name %.80q", name)
	}
}

// LeaveOut notes the type of a hosted tool, which is one that the provider would run.
func (c *Checker) LeaveOut(toolType string) {
	if !slices.Contains(c.hosted, toolType) && len(c.hosted) < maxHosted {
		c.hosted = append(c.hosted, toolType)
	}
}

// Hosted returns the types that LeaveOut has noted.
func (c *Checker) Hosted() []string { return c.hosted }

// Reference loads a tool that a search has found, and returns what the model reads of that.
// A name that the request does not define is no error: a history outlives the tools that it mentions.
func (s *Toolset) Reference(name string) string {
	if !s.Has(name) {
		return "The tool " + name + " is not available."
	}
	s.Load(name)
	return FoundTool(name)
}

// FoundTool is how the result of a search names a tool. The tool's definition is among the offered functions.
func FoundTool(name string) string { return "The tool " + name + " is now available." }
