package eventjson

import (
	"cmp"
	"encoding/json"
	"slices"

	"respool/events"
)

type toolJSON struct {
	Type      string `json:"type"`
	Execution string `json:"execution,omitzero"`
	// Name is nil for a tool search.
	Name *string `json:"name,omitzero"`
	// describedJSON is nil for an MCP server, and mcpServerJSON for any other tool.
	*describedJSON
	*mcpServerJSON
	// Parameters is nil for a custom tool and for a namespace.
	Parameters *json.RawMessage `json:"parameters,omitzero"`
	// functionJSON is nil for all but a function, which leaves its fields out.
	*functionJSON
	Format *inputFormatJSON `json:"format,omitzero"`
	Tools  []toolJSON       `json:"tools,omitzero"`
}

type describedJSON struct {
	Description *string `json:"description"`
}

type functionJSON struct {
	Strict *bool `json:"strict"`
}

type inputFormatJSON struct {
	Type       string `json:"type"`
	Syntax     string `json:"syntax,omitzero"`
	Definition string `json:"definition,omitzero"`
}

func (l Layout) tool(tool events.Tool) toolJSON {
	if tool.Type == events.ToolMCP { // the API accepts one only for a version that runs tools
		return toolJSON{Type: tool.Type, mcpServerJSON: mcpServer(tool.MCPServer)}
	}
	described := &describedJSON{Description: tool.Description}
	if l.ToolSearch && tool.Type == events.ToolSearch {
		return toolJSON{Type: tool.Type, Execution: events.ExecutionClient, describedJSON: described, Parameters: &tool.Parameters}
	}
	out := toolJSON{Type: tool.Type, Name: &tool.Name, describedJSON: described, Tools: convert(tool.Tools, l.tool)}
	if tool.Type == events.ToolCustom || tool.Type == events.ToolNamespace {
		// The specification allows a null description on a function only.
		out.Description = cmp.Or(tool.Description, new(""))
	} else {
		out.Parameters, out.functionJSON = &tool.Parameters, &functionJSON{Strict: tool.Strict}
	}
	if format := tool.Format; format != nil {
		out.Format = &inputFormatJSON{Type: format.Type, Syntax: format.Syntax, Definition: format.Definition}
	}
	return out
}

type namedToolJSON struct {
	Type   string `json:"type"`
	Server string `json:"server_label,omitzero"`
	Name   string `json:"name,omitzero"`
}

type allowedToolsJSON struct {
	Type  string          `json:"type"`
	Mode  string          `json:"mode"`
	Tools []namedToolJSON `json:"tools"`
}

// toolChoice returns encoded JSON, because a choice is a string or one of two objects.
func (Layout) toolChoice(choice events.ToolChoice) json.RawMessage {
	named := func(name string) namedToolJSON {
		if slices.Contains(choice.Custom, name) {
			return namedToolJSON{Type: events.ToolCustom, Name: name}
		}
		return namedToolJSON{Type: events.ToolFunction, Name: name}
	}
	mode := cmp.Or(choice.Mode, events.ChooseAuto)
	switch {
	case choice.Name != "":
		return events.JSON(named(choice.Name))
	case choice.Allowed == nil && len(choice.MCP) > 0:
		return events.JSON(mcpChoice(choice.MCP[0]))
	case choice.Allowed != nil && mode != events.ChooseNone:
		tools := append(convert(choice.Allowed, named), convert(choice.MCP, mcpChoice)...)
		return events.JSON(allowedToolsJSON{Type: "allowed_tools", Mode: mode, Tools: tools})
	}
	return events.JSON(mode)
}
