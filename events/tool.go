package events

import (
	"encoding/json"
	"slices"
	"strings"
)

// CallableTools returns the tools that the tool choice leaves to the model.
func (r *Request) CallableTools() []Tool {
	return slices.DeleteFunc(slices.Clone(r.Tools), func(tool Tool) bool { return r.ToolChoice.Forbids(tool.Name) })
}

// The types of a Tool. Engines know only functions.
const (
	ToolFunction  = "function"
	ToolCustom    = "custom"
	ToolNamespace = "namespace"
	ToolSearch    = "tool_search"
)

// A Tool is something that the model may call, or a namespace of them.
type Tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description *string         `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	Strict      *bool           `json:"strict"`
	// Format is a custom tool's, and Tools are a namespace's.
	Format *InputFormat `json:"format,omitzero"`
	Tools  []Tool       `json:"tools,omitzero"`
	// MCPServer is all of a tool of the type ToolMCP, which occurs only in Request.Declared.
	*MCPServer
}

// An InputFormat says what a custom tool takes: any text, or a grammar's.
type InputFormat struct {
	Type       string `json:"type"`
	Syntax     string `json:"syntax,omitzero"`
	Definition string `json:"definition,omitzero"`
}

// MarshalJSON writes a function's fields for a function only.
func (t Tool) MarshalJSON() ([]byte, error) {
	if t.Type == ToolSearch {
		return t.toolSearchJSON(), nil
	}
	if t.Type == ToolMCP {
		return t.mcpJSON(), nil
	}
	if t.Type != ToolCustom && t.Type != ToolNamespace {
		type plain Tool
		return JSON(plain(t)), nil
	}
	out := struct {
		Type        string       `json:"type"`
		Name        string       `json:"name"`
		Description string       `json:"description"`
		Format      *InputFormat `json:"format,omitzero"`
		Tools       []Tool       `json:"tools,omitzero"`
	}{Type: t.Type, Name: t.Name, Format: t.Format, Tools: t.Tools}
	if t.Description != nil {
		out.Description = *t.Description
	}
	return JSON(out), nil
}

// A Route leads from a function that the engine was offered back to the tool that the client declared.
type Route struct {
	Namespace string `json:"namespace,omitzero"`
	Name      string `json:"name"`
	Custom    bool   `json:"custom,omitzero"`
	// Search marks the function that stands for a tool search, which the client runs. Name is then ToolSearchFunction.
	Search bool `json:"search,omitzero"`
}

// CustomArgument is the one parameter of the function that stands for a custom tool.
const CustomArgument = "input"

// FunctionName returns what the engine calls a tool. Chat templates have no
// namespaces, and some allow no dot in a name.
func FunctionName(namespace, name string) string {
	if namespace == "" {
		return name
	}
	return strings.TrimRight(namespace, "_") + "__" + name
}

// FunctionFor returns the offered function that a name means: its own, or that of
// the only namespaced tool with this name. It returns false if there is none.
func (r *Request) FunctionFor(name string) (string, bool) {
	var found []string
	for _, tool := range r.Tools {
		if tool.Name == name {
			return name, true
		}
		if route, routed := r.Routes[tool.Name]; routed && route.Name == name {
			found = append(found, tool.Name)
		}
	}
	if len(found) != 1 {
		return name, false
	}
	return found[0], true
}

// The modes of a ToolChoice.
const (
	ChooseAuto     = "auto"
	ChooseNone     = "none"
	ChooseRequired = "required"
)

// A ToolChoice says whether the model must call a tool, and which it may. The
// zero value leaves both to the model.
type ToolChoice struct {
	Mode string
	// Name forces one function; Mode is then ChooseRequired.
	Name string
	// Allowed, unless nil, narrows the choice to these functions.
	Allowed []string
	// Custom are those of the names that stand for custom tools.
	Custom []string
	// MCP adds to Allowed. If that is nil, its one element is what the model is forced to call.
	MCP []MCPChoice
}

// Forbids reports whether the choice rules out the function of this name.
func (c ToolChoice) Forbids(function string) bool {
	return c.Mode == ChooseNone ||
		c.Name != "" && function != c.Name ||
		c.Allowed != nil && !slices.Contains(c.Allowed, function)
}

func (c ToolChoice) toolJSON(name string) toolChoiceJSON {
	if slices.Contains(c.Custom, name) {
		return toolChoiceJSON{Type: ToolCustom, Name: name}
	}
	return toolChoiceJSON{Type: ToolFunction, Name: name}
}

func (c MCPChoice) json() toolChoiceJSON {
	return toolChoiceJSON{Type: ToolMCP, Server: c.Server, Name: c.Name}
}

type toolChoiceJSON struct {
	Type   string           `json:"type"`
	Server string           `json:"server_label,omitzero"`
	Name   string           `json:"name,omitzero"`
	Mode   string           `json:"mode,omitzero"`
	Tools  []toolChoiceJSON `json:"tools,omitzero"`
}

// MarshalJSON writes the Responses API's form.
func (c ToolChoice) MarshalJSON() ([]byte, error) {
	if c.Mode == "" {
		c.Mode = ChooseAuto
	}
	switch {
	case c.Name != "":
		return JSON(c.toolJSON(c.Name)), nil
	case c.Allowed == nil && len(c.MCP) > 0:
		return JSON(c.MCP[0].json()), nil
	case c.Allowed != nil && c.Mode != ChooseNone:
		out := toolChoiceJSON{Type: "allowed_tools", Mode: c.Mode, Tools: []toolChoiceJSON{}}
		for _, name := range c.Allowed {
			out.Tools = append(out.Tools, c.toolJSON(name))
		}
		for _, chosen := range c.MCP {
			out.Tools = append(out.Tools, chosen.json())
		}
		return JSON(out), nil
	}
	return JSON(c.Mode), nil
}

// UnmarshalJSON reverses MarshalJSON.
func (c *ToolChoice) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return json.Unmarshal(data, &c.Mode)
	}
	var in toolChoiceJSON
	if err := json.Unmarshal(data, &in); err != nil {
		return err
	}
	*c = ToolChoice{Mode: ChooseRequired, Name: in.Name}
	if in.Type == "allowed_tools" {
		c.Mode, c.Allowed = in.Mode, []string{}
		for _, tool := range in.Tools {
			if tool.Type != ToolMCP {
				c.Allowed = append(c.Allowed, tool.Name)
			}
		}
	}
	for _, tool := range append(in.Tools, in) {
		switch tool.Type {
		case ToolCustom:
			c.Custom = append(c.Custom, tool.Name)
		case ToolMCP:
			c.Name, c.MCP = "", append(c.MCP, MCPChoice{Server: tool.Server, Name: tool.Name})
		}
	}
	return nil
}
