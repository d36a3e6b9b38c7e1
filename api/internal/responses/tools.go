package responses

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"respool/api/internal/request"
	"respool/events"
)

// hosted matches the types of the tools that OpenAI runs or defines, with their
// dated variants. Any other unknown type is taken for a mistake, and refused.
var hosted = regexp.MustCompile(`^(web_search|file_search|code_interpreter|computer|image_generation|mcp|` +
	`local_shell|shell|apply_patch|tool_search|programmatic_tool_calling)(_[a-z0-9_]{1,40})?$`)

const customParameters = `{"type":"object","properties":{"` + events.CustomArgument +
	`":{"type":"string","description":"The tool's whole input, as plain text."}},"required":["` + events.CustomArgument + `"]}`

// A tool is the fields that are read from an entry of tools before its type is known.
type tool struct {
	Type  string            `json:"type"`
	Tools []json.RawMessage `json:"tools"`
}

// offerTools converts each tool that an engine can call into a function.
func offerTools(c *request.Checker, call *request.Call, list []json.RawMessage) {
	r := &call.Request
	declared := declare(c, call, "tools", list, &events.Tool{})
	// Without routes every tool is a plain function, so r.Tools is what the client declared.
	if r.Routes != nil {
		r.Declared = declared
	}
}

// declare offers the tools of a namespace, and returns them as the client declared them.
// The top-level list is a namespace with no name.
func declare(c *request.Checker, call *request.Call, path string, list []json.RawMessage, namespace *events.Tool) []events.Tool {
	var declared []events.Tool
	next := 0
	request.Each(c, path, list, func(path string, in *tool) {
		data := list[next]
		next++
		if hosted.MatchString(in.Type) {
			if !slices.Contains(call.Hosted, in.Type) && len(call.Hosted) < 16 {
				call.Hosted = append(call.Hosted, in.Type)
			}
			return
		}
		var t events.Tool
		c.Require(path+".type", in.Type != "")
		c.Decode(path, data, &t)
		switch {
		case t.Type == events.ToolFunction || t.Type == events.ToolCustom:
			c.Require(path+".name", t.Name != "")
			offer(c, &call.Request, path, &t, namespace, len(declared) == 0)
		case t.Type == events.ToolNamespace && namespace.Name == "":
			c.Require(path+".name", t.Name != "")
			t.Tools = declare(c, call, path+".tools", in.Tools, &t)
			if t.Tools == nil {
				return
			}
		default:
			c.Unsupported(path+".type", "is %.80q; a tool may be a function, a custom tool, or a namespace of those", t.Type)
		}
		declared = append(declared, t)
	})
	return declared
}

// offer adds a function or a custom tool to r, as a function. first says that it is the first of its namespace.
func offer(c *request.Checker, r *events.Request, path string, t, namespace *events.Tool, first bool) {
	route := events.Route{Namespace: namespace.Name, Name: t.Name, Custom: t.Type == events.ToolCustom}
	function := events.Tool{
		Name: events.FunctionName(route.Namespace, route.Name), Description: t.Description, Parameters: t.Parameters, Strict: t.Strict,
	}
	describe := func(texts ...*string) {
		var parts []string
		for _, text := range texts {
			if text != nil && *text != "" {
				parts = append(parts, *text)
			}
		}
		if parts != nil {
			function.Description = new(strings.Join(parts, "\n\n"))
		}
	}
	// A namespace's description can be long, so only its first tool carries it.
	if first {
		describe(namespace.Description, function.Description)
	}
	if route.Custom {
		function.Parameters, function.Strict = json.RawMessage(customParameters), nil
		if f := t.Format; f != nil {
			c.Require(path+".format.type", f.Type != "")
			c.OneOf(path+".format.type", f.Type, "text", "grammar")
			if f.Type == "grammar" {
				c.Require(path+".format.syntax", f.Syntax != "")
				c.OneOf(path+".format.syntax", f.Syntax, "lark", "regex")
				c.Require(path+".format.definition", f.Definition != "")
				describe(function.Description, new(fmt.Sprintf("The input must match this %s grammar:\n%s", f.Syntax, f.Definition)))
			}
		}
	} else {
		t.Format = nil
	}
	t.Tools = nil
	c.AddTool(r, path, "parameters", function)
	if route.Custom || route.Namespace != "" {
		if r.Routes == nil {
			r.Routes = map[string]events.Route{}
		}
		r.Routes[function.Name] = route
	}
}

// A toolName is how a tool choice names a tool, or a whole namespace.
type toolName struct {
	Type      string `json:"type"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// functions returns the names by which the engine knows the tool, or the namespace's tools.
func (n *toolName) functions(c *request.Checker, r *events.Request, path string) (names []string) {
	c.Require(path+".type", n.Type != "")
	if n.Type != events.ToolFunction && n.Type != events.ToolCustom && n.Type != events.ToolNamespace {
		c.Unsupported(path+".type", "is %.80q, which respool cannot run; only a function or a custom tool can be forced", n.Type)
	}
	c.Require(path+".name", n.Name != "")
	for _, t := range r.Tools {
		if n.Type == events.ToolNamespace && r.Routes[t.Name].Namespace == n.Name {
			names = append(names, t.Name)
		}
	}
	if names == nil {
		name, _ := r.FunctionFor(events.FunctionName(n.Namespace, n.Name)) // Choose reports one that is not offered
		names = []string{name}
	}
	return names
}

func chooseTool(c *request.Checker, call *request.Call, data json.RawMessage) {
	const param = "tool_choice"
	r := &call.Request
	var in struct {
		toolName
		Mode  string            `json:"mode"`
		Tools []json.RawMessage `json:"tools"`
	}
	var choice events.ToolChoice
	isObject := len(data) > 0 && data[0] == '{'
	if isObject {
		c.Decode(param, data, &in)
	}
	switch {
	case !isObject:
		c.Decode(param, data, &choice.Mode)
	case in.Type == "allowed_tools":
		choice = events.ToolChoice{Mode: cmp.Or(in.Mode, events.ChooseAuto), Allowed: []string{}}
		request.Each(c, param+".tools", in.Tools, func(path string, n *toolName) {
			if !hosted.MatchString(n.Type) {
				choice.Allowed = append(choice.Allowed, n.functions(c, r, path)...)
			}
		})
	case in.Type == events.ToolNamespace:
		choice = events.ToolChoice{Mode: events.ChooseRequired, Allowed: in.functions(c, r, param)}
	default:
		choice = events.ToolChoice{Mode: events.ChooseRequired, Name: in.functions(c, r, param)[0]}
	}
	for _, name := range append([]string{choice.Name}, choice.Allowed...) {
		if r.Routes[name].Custom {
			choice.Custom = append(choice.Custom, name)
		}
	}
	r.ToolChoice = choice // CallableTools reads it
	if choice.Mode == events.ChooseRequired && choice.Name == "" && call.Hosted != nil && len(r.CallableTools()) == 0 {
		c.Unsupported(param, "requires a call, and respool cannot run %s", strings.Join(call.Hosted, " or "))
	}
	c.Choose(r, choice)
}
