package request

import (
	"slices"

	"respool/events"
)

// AddTool checks a function and adds it to r. schemaField is the dialect's name for its schema, for error messages.
func (c *Checker) AddTool(r *events.Request, path, schemaField string, tool events.Tool) {
	c.Require(path+".name", tool.Name != "")
	if c.toolNames[tool.Name] {
		c.Invalid(path+".name", "repeats the name %.80q", tool.Name)
	}
	if c.toolNames == nil {
		c.toolNames = map[string]bool{}
	}
	c.toolNames[tool.Name] = true
	tool.Type = events.ToolFunction
	tool.Parameters = c.Object(path+"."+schemaField, tool.Parameters)
	tool.Format, tool.Tools = nil, nil
	r.Tools = append(r.Tools, tool)
}

// Choose checks a tool choice against the tools that have been added.
func (c *Checker) Choose(r *events.Request, choice events.ToolChoice) {
	const param = "tool_choice"
	c.OneOf(param, choice.Mode, events.ChooseAuto, events.ChooseNone, events.ChooseRequired)
	names := slices.Clone(choice.Allowed)
	if choice.Name != "" {
		names = append(names, choice.Name)
	}
	for _, name := range names {
		if !c.toolNames[name] {
			c.Invalid(param, "names %.80q, which is not among the tools", name)
		}
	}
	r.ToolChoice = choice
	if choice.Mode == events.ChooseRequired && len(r.CallableTools()) == 0 {
		c.Invalid(param, "requires a call, but no tool is offered")
	}
}
