package responses

import (
	"cmp"
	"encoding/json"

	"respool/api/internal/request"
	"respool/events"
)

// A chosenTool is an entry of a tool choice.
type chosenTool struct {
	events.ToolReference
	Server string `json:"server_label"`
}

func (t *chosenTool) ofServer(c *request.Checker, path string) events.MCPChoice {
	c.Require(path+".server_label", t.Server != "")
	return events.MCPChoice{Server: t.Server, Name: t.Name}
}

// readChoice reads a tool choice, and names its tools as the engine knows them. Toolset.Offer reports any that is not there.
func readChoice(c *request.Checker, tools *request.Toolset, data json.RawMessage) events.ToolChoice {
	const param = "tool_choice"
	var choice events.ToolChoice
	if len(data) == 0 || data[0] != '{' {
		c.Decode(param, data, &choice.Mode)
		return choice
	}
	var in struct {
		chosenTool
		Mode  string            `json:"mode"`
		Tools []json.RawMessage `json:"tools"`
	}
	c.Decode(param, data, &in)
	known := tools.Known()
	switch in.Type {
	case "allowed_tools":
		choice = events.ToolChoice{Mode: cmp.Or(in.Mode, events.ChooseAuto), Allowed: []string{}}
		request.Each(c, param+".tools", in.Tools, func(path string, named *chosenTool) {
			if named.Type == events.ToolMCP {
				choice.MCP = append(choice.MCP, named.ofServer(c, path))
			} else if namesSearch(known, &named.ToolReference) || !hosted.MatchString(named.Type) {
				choice.Allowed = append(choice.Allowed, chosenFunctions(c, path, known, &named.ToolReference)...)
			}
		})
		c.MCPToolCount(param+".tools", len(choice.MCP))
		return choice
	case events.ToolMCP:
		return events.ToolChoice{Mode: events.ChooseRequired, MCP: []events.MCPChoice{in.ofServer(c, param)}}
	case events.ToolNamespace:
		return events.ToolChoice{Mode: events.ChooseRequired, Allowed: chosenFunctions(c, param, known, &in.ToolReference)}
	}
	return events.ToolChoice{Mode: events.ChooseRequired, Name: chosenFunctions(c, param, known, &in.ToolReference)[0]}
}

// namesSearch reports whether a reference is to a tool search, and the request has one that the client runs.
func namesSearch(known *events.Request, named *events.ToolReference) bool {
	return named.Type == events.ToolSearch && known.Routes[events.ToolSearchFunction].Search
}

// chosenFunctions returns the names by which the engine knows a tool, or a namespace's tools.
func chosenFunctions(c *request.Checker, path string, known *events.Request, named *events.ToolReference) (names []string) {
	if namesSearch(known, named) {
		return []string{events.ToolSearchFunction}
	}
	c.Require(path+".type", named.Type != "")
	if named.Type != events.ToolFunction && named.Type != events.ToolCustom && named.Type != events.ToolNamespace {
		c.Unsupported(path+".type", "is %.80q, which respool cannot run; only a function, a custom tool or an MCP tool can be forced", named.Type)
	}
	c.Require(path+".name", named.Name != "")
	for _, tool := range known.Tools {
		if named.Type == events.ToolNamespace && known.Routes[tool.Name].Namespace == named.Name {
			names = append(names, tool.Name)
		}
	}
	if names == nil {
		name, _ := known.FunctionFor(events.FunctionName(named.Namespace, named.Name))
		names = []string{name}
	}
	return names
}
