package responses

import (
	"encoding/json"

	"respool/api/internal/request"
	"respool/events"
)

// readConfiguration reads what a configuration_update item changes. It leaves out hosted tools, and references to them.
func readConfiguration(c *request.Checker, path string, in *item) *events.Configuration {
	var out events.Configuration
	c.Decode(path+".reasoning", in.Reasoning, &out.Reasoning)
	out.Reasoning.Effort = c.Effort(path+".reasoning.effort", out.Reasoning.Effort)
	var text struct {
		Format *events.Format `json:"format"`
	}
	c.Decode(path+".text", in.Text, &text)
	if text.Format != nil {
		out.Text.Format = c.Format(path+".text.format", path+".text.format", *text.Format)
	}

	path += ".tools"
	var tools struct {
		Add     []json.RawMessage `json:"add"`
		Remove  []json.RawMessage `json:"remove"`
		Replace []json.RawMessage `json:"replace"`
	}
	c.Decode(path, in.Tools, &tools)
	out.Tools.Add = readEntries(c, path+".add", tools.Add)
	request.Each(c, path+".remove", tools.Remove, func(path string, named *events.ToolReference) {
		if checkReference(c, path, named) {
			out.Tools.Remove = append(out.Tools.Remove, *named)
		}
	})
	if tools.Replace != nil {
		if len(tools.Add)+len(tools.Remove) > 0 {
			c.Invalid(path+".replace", "cannot be given together with add or remove")
		}
		out.Tools.Replace = append([]events.ToolEntry{}, readEntries(c, path+".replace", tools.Replace)...)
	}
	return &out
}

func readEntries(c *request.Checker, path string, list []json.RawMessage) (entries []events.ToolEntry) {
	type entry struct {
		Definition json.RawMessage       `json:"definition"`
		Reference  *events.ToolReference `json:"reference"`
	}
	defined := toolList{taken: map[string]bool{}}
	request.Each(c, path, list, func(path string, in *entry) {
		switch {
		case request.IsSet(in.Definition) == (in.Reference != nil):
			c.Invalid(path, "must have either a definition or a reference")
		case in.Reference == nil:
			if tool := defined.readOne(c, path+".definition", in.Definition, "", false); tool != nil {
				entries = append(entries, events.ToolEntry{Definition: tool})
			}
		case checkReference(c, path+".reference", in.Reference):
			entries = append(entries, events.ToolEntry{Reference: in.Reference})
		}
	})
	return entries
}

// checkReference returns false for a reference to a hosted tool.
func checkReference(c *request.Checker, path string, named *events.ToolReference) bool {
	if named.Type == events.ToolSearch {
		return true
	}
	if hosted.MatchString(named.Type) {
		return false
	}
	c.Require(path+".type", named.Type != "")
	c.OneOf(path+".type", named.Type, events.ToolFunction, events.ToolCustom, events.ToolNamespace)
	c.Require(path+".name", named.Name != "")
	return true
}
