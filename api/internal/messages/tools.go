package messages

import (
	"encoding/json"
	"regexp"

	"respool/api/internal/request"
	"respool/events"
)

// hostedSearch matches the types of the tool searches that Anthropic's servers run.
var hostedSearch = regexp.MustCompile(`^tool_search_tool_(regex|bm25)(_[0-9]{8})?$`)

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description *string         `json:"description"`
	Schema      json.RawMessage `json:"input_schema"`
	Strict      *bool           `json:"strict"`
	Deferred    bool            `json:"defer_loading"`
	toolsetFields
}

type toolChoice struct {
	Type       string `json:"type"`
	Name       string `json:"name"`
	SingleCall bool   `json:"disable_parallel_tool_use"`
}

func (t *tool) function(c *request.Checker, path string) events.Tool {
	if t.Type != "" && t.Type != "custom" {
		c.Unsupported(path+".type", "is %.80q, and only your own tools and MCP servers are supported", t.Type)
	}
	return c.Function(path, "input_schema", events.Tool{Name: t.Name, Description: t.Description, Parameters: t.Schema, Strict: t.Strict})
}

func readTools(c *request.Checker, list []json.RawMessage, mcp *events.MCP) *request.Toolset {
	var tools request.Toolset
	request.Each(c, "tools", list, func(path string, t *tool) {
		if t.Type == mcpToolset {
			t.apply(c, path, mcp)
			return
		}
		if hostedSearch.MatchString(t.Type) {
			c.LeaveOut(t.Type)
			return
		}
		function := t.function(c, path)
		c.Distinct(path, t.Name, tools.Has(t.Name))
		tools.Add(function)
		if t.Deferred {
			tools.Defer(t.Name)
		}
	})
	// The search that was left out cannot find the deferred tools, so the model gets them from the start.
	if c.Hosted() != nil {
		tools.LoadAll()
	}
	return &tools
}

func (in *toolChoice) convert(c *request.Checker) events.ToolChoice {
	if in == nil {
		return events.ToolChoice{}
	}
	c.Require("tool_choice.type", in.Type != "")
	c.OneOf("tool_choice.type", in.Type, "auto", "none", "any", "tool")
	switch in.Type {
	case "any":
		return events.ToolChoice{Mode: events.ChooseRequired}
	case "tool":
		c.Require("tool_choice.name", in.Name != "")
		return events.ToolChoice{Mode: events.ChooseRequired, Name: in.Name}
	}
	return events.ToolChoice{Mode: in.Type}
}

// changeTools applies a tool_addition or a tool_removal block.
func (r *reader) changeTools(path string, b *inputBlock) {
	var in struct {
		Type       string `json:"type"`
		Name       string `json:"name"`
		Definition tool   `json:"definition"`
	}
	path += ".tool"
	r.Decode(path, b.Tool, &in)
	r.Require(path+".type", in.Type != "")
	adds := b.Type == "tool_addition"
	switch {
	case in.Type == "tool_definition" && adds:
		r.tools.Add(in.Definition.function(r.Checker, path+".definition"))
	case in.Type != "tool_reference":
		r.Unsupported(path+".type", "is %.80q, which is not supported here", in.Type)
	case !adds:
		r.tools.Remove(in.Name)
	case r.tools.Has(in.Name):
		r.tools.Restore(in.Name)
	default:
		r.Invalid(path+".name", "is %.80q, which is not among the tools", in.Name)
	}
}
