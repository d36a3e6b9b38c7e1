package request

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"respool/events"
)

// maxTools bounds the work of applying a history's changes to its tools. No model's context has room for so many.
const maxTools = 10_000

const customParameters = `{"type":"object","properties":{"` + events.CustomArgument +
	`":{"type":"string","description":"The tool's whole input, as plain text."}},"required":["` + events.CustomArgument + `"]}`

// A Toolset works out which functions an engine is offered. It starts with a request's
// own tools, and then follows the history, which may add, load and remove tools.
// The zero value is empty.
type Toolset struct {
	// tools are in the order in which their names first appeared.
	tools  []*knownTool
	byName map[string]*knownTool
	// overflowed says that a tool was left out because of maxTools.
	overflowed bool
}

type knownTool struct {
	function events.Tool
	route    events.Route
	// preface is the description of the tool's namespace.
	preface *string
	state   toolState
}

type toolState int

const (
	offered toolState = iota
	// deferred is a tool that waits for a search to find it.
	deferred
	removed
)

// Add offers a tool, or the tools of a namespace, as functions. Each replaces any function of the same name.
func (s *Toolset) Add(tool events.Tool) {
	if tool.Type != events.ToolNamespace {
		s.add(&events.Tool{}, tool)
		return
	}
	for _, member := range tool.Tools {
		s.add(&tool, member)
	}
}

func (s *Toolset) add(namespace *events.Tool, tool events.Tool) {
	route := events.Route{Namespace: namespace.Name, Name: tool.Name, Custom: tool.Type == events.ToolCustom}
	if tool.Type == events.ToolSearch {
		route = events.Route{Name: events.ToolSearchFunction, Search: true}
	}
	function := events.Tool{
		Type: events.ToolFunction, Name: events.FunctionName(route.Namespace, route.Name),
		Description: tool.Description, Parameters: tool.Parameters, Strict: tool.Strict,
	}
	if route.Custom {
		function.Parameters, function.Strict = json.RawMessage(customParameters), nil
		if f := tool.Format; f != nil && f.Type == "grammar" {
			grammar := fmt.Sprintf("The input must match this %s grammar:\n%s", f.Syntax, f.Definition)
			function.Description = joinDescriptions(function.Description, &grammar)
		}
	}
	s.put(knownTool{function: function, route: route, preface: namespace.Description})
}

func (s *Toolset) put(tool knownTool) {
	if earlier, ok := s.byName[tool.function.Name]; ok {
		*earlier = tool
		return
	}
	if len(s.tools) == maxTools {
		s.overflowed = true
		return
	}
	if s.byName == nil {
		s.byName = map[string]*knownTool{}
	}
	s.byName[tool.function.Name] = &tool
	s.tools = append(s.tools, &tool)
}

// Has reports whether a function of this name has been added, whether or not it is offered.
func (s *Toolset) Has(name string) bool { return s.byName[name] != nil }

// Members returns the names of the functions that stand for a namespace's tools.
func (s *Toolset) Members(namespace string) (names []string) {
	for _, tool := range s.tools {
		if tool.route.Namespace == namespace {
			names = append(names, tool.function.Name)
		}
	}
	return names
}

// OffersSearch reports whether a tool search is among the offered functions.
func (s *Toolset) OffersSearch() bool {
	tool := s.byName[events.ToolSearchFunction]
	return tool != nil && tool.route.Search && tool.state == offered
}

// Defer keeps a function from the model until it is loaded.
func (s *Toolset) Defer(name string) { s.set(name, deferred) }

// Load offers a function that was deferred. One that was removed stays removed.
func (s *Toolset) Load(name string) {
	if tool := s.byName[name]; tool != nil && tool.state == deferred {
		tool.state = offered
	}
}

// Remove stops offering a function.
func (s *Toolset) Remove(name string) { s.set(name, removed) }

// RemoveAll stops offering every function.
func (s *Toolset) RemoveAll() {
	for _, tool := range s.tools {
		tool.state = removed
	}
}

// Restore offers a function that was removed or deferred.
func (s *Toolset) Restore(name string) { s.set(name, offered) }

func (s *Toolset) set(name string, state toolState) {
	if tool := s.byName[name]; tool != nil {
		tool.state = state
	}
}

// LoadAll offers every deferred function.
func (s *Toolset) LoadAll() {
	for _, tool := range s.tools {
		s.Load(tool.function.Name)
	}
}

// Offer sets the request's functions and their routes, and checks a tool choice against them.
// A deferred function is offered if the history calls it or the choice names it. All are
// offered if the model would otherwise have no tool with which to find them.
func (s *Toolset) Offer(c *Checker, r *events.Request, choice events.ToolChoice, history []events.Item) {
	if s.overflowed {
		c.Invalid("tools", "may have at most %d tools, with those that the input adds", maxTools)
		return
	}
	if !slices.ContainsFunc(s.tools, func(tool *knownTool) bool { return tool.state == offered }) {
		s.LoadAll()
	}
	for _, item := range history {
		if item.Type.IsCall() {
			s.Load(events.FunctionName(item.Namespace, item.Name))
		}
	}
	for _, name := range chosenNames(choice) {
		s.Load(name)
	}
	r.Tools, r.Routes = s.functions(func(state toolState) bool { return state == offered })
	s.choose(c, r, choice)
}

// Known returns a request with every function that has not been removed, in which to look up the names of a tool choice.
func (s *Toolset) Known() *events.Request {
	var r events.Request
	r.Tools, r.Routes = s.functions(func(state toolState) bool { return state != removed })
	return &r
}

func (s *Toolset) functions(include func(toolState) bool) (functions []events.Tool, routes map[string]events.Route) {
	described := map[string]bool{}
	for _, tool := range s.tools {
		if !include(tool.state) {
			continue
		}
		function := tool.function
		// A namespace's description can be long, so only its first tool carries it.
		if tool.preface != nil && !described[tool.route.Namespace] {
			described[tool.route.Namespace] = true
			function.Description = joinDescriptions(tool.preface, function.Description)
		}
		functions = append(functions, function)
		isPlainFunction := tool.route == events.Route{Name: function.Name}
		if isPlainFunction {
			continue
		}
		if routes == nil {
			routes = map[string]events.Route{}
		}
		routes[function.Name] = tool.route
	}
	return functions, routes
}

func (s *Toolset) choose(c *Checker, r *events.Request, choice events.ToolChoice) {
	const param = "tool_choice"
	c.OneOf(param, choice.Mode, events.ChooseAuto, events.ChooseNone, events.ChooseRequired)
	for _, name := range chosenNames(choice) {
		if tool := s.byName[name]; tool == nil || tool.state != offered {
			c.Invalid(param, "names %.80q, which is not among the tools", name)
		}
		if r.Routes[name].Custom {
			choice.Custom = append(choice.Custom, name)
		}
	}
	for _, chosen := range choice.MCP {
		if r.MCP.Server(chosen.Server) == nil {
			c.Invalid(param, "names the MCP server %.80q, which is not among the tools", chosen.Server)
		}
	}
	r.ToolChoice = choice
	mayCallServer := r.MCP != nil && (choice.Allowed == nil || choice.MCP != nil)
	if choice.Mode != events.ChooseRequired || len(r.CallableTools()) > 0 || mayCallServer {
		return
	}
	if len(c.hosted) > 0 {
		c.Unsupported(param, "requires a call, and respool cannot run %s", strings.Join(c.hosted, " or "))
	}
	c.Invalid(param, "requires a call, but no tool is offered")
}

func chosenNames(choice events.ToolChoice) []string {
	if choice.Name != "" {
		return []string{choice.Name}
	}
	return choice.Allowed
}

// joinDescriptions returns nil if there is no text to join.
func joinDescriptions(descriptions ...*string) *string {
	var texts []string
	for _, text := range descriptions {
		if text != nil && *text != "" {
			texts = append(texts, *text)
		}
	}
	if texts == nil {
		return nil
	}
	return new(strings.Join(texts, "\n\n"))
}
