package fold

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"respool/events"
)

// This file turns the tools that MCP servers list into the functions that a model is offered.

// An offer is a listed tool, with the function that stands for it.
type offer struct {
	function events.Tool
	server   *events.MCPServer
	tool     *events.MCPTool
}

// offerTools makes the offers, once every server has its list. Their order is the request's, so that the prompt is always the same.
func (l *toolLoop) offerTools() {
	taken := map[string]bool{}
	for _, own := range l.request.Tools {
		taken[own.Name] = true
	}
	for i := range l.request.MCP.Servers {
		server := &l.request.MCP.Servers[i]
		preface := server.About // it can be long, so only the first tool carries it
		for _, tool := range l.lists[server.Label] {
			if !server.Allowed.Selects(&tool) {
				continue
			}
			name := freeName(events.FunctionName(server.Label, tool.Name), taken)
			taken[name] = true
			description := strings.TrimSpace(preface + "\n\n" + tool.Description)
			preface = ""
			function := events.Tool{Type: events.ToolFunction, Name: name, Description: &description, Parameters: tool.InputSchema}
			l.offers = append(l.offers, offer{function: function, server: server, tool: &tool})
		}
	}
}

// freeName numbers a name that another function has already.
func freeName(wanted string, taken map[string]bool) string {
	name := wanted
	for n := 2; taken[name]; n++ {
		name = wanted + "_" + strconv.Itoa(n)
	}
	return name
}

// find returns the first offer that matches, or nil. l may be nil.
func (l *toolLoop) find(matches func(offer) bool) *offer {
	if l == nil {
		return nil
	}
	at := slices.IndexFunc(l.offers, matches)
	if at < 0 {
		return nil
	}
	return &l.offers[at]
}

func (l *toolLoop) functions() (functions []events.Tool) {
	for _, o := range l.offers {
		functions = append(functions, o.function)
	}
	return functions
}

// withRoutes adds the offers to a request's routes, so that a model may leave the server's label out of a name.
func (l *toolLoop) withRoutes(own map[string]events.Route) map[string]events.Route {
	routes := map[string]events.Route{}
	maps.Copy(routes, own)
	for _, o := range l.offers {
		routes[o.function.Name] = events.Route{Namespace: o.server.Label, Name: o.tool.Name}
	}
	return routes
}

// hasRoomFor reports whether max_tool_calls allows this many more calls.
func (l *toolLoop) hasRoomFor(calls int) bool {
	return l.request.MaxToolCalls == nil || l.calls+calls <= *l.request.MaxToolCalls
}

// choice returns the next generation's tool choice, in terms of functions.
func (l *toolLoop) choice() events.ToolChoice {
	asked := l.request.ToolChoice
	choice := asked
	choice.MCP = nil
	if asked.Mode == events.ChooseNone || asked.Name != "" || l.request.MCP == nil {
		return choice
	}
	isNarrowed := asked.Allowed != nil || asked.MCP != nil
	if asked.Mode == events.ChooseRequired && l.calls > 0 {
		// The call has been made. Forcing another in each step would keep the model from ever answering.
		choice.Mode = events.ChooseAuto
		isNarrowed = asked.Allowed != nil
	}
	switch {
	case !l.hasRoomFor(1):
		choice.Allowed = l.ownFunctions(asked.Allowed)
	case isNarrowed:
		choice.Allowed = append(slices.Clip(asked.Allowed), l.chosenFunctions(asked.MCP)...)
		if choice.Allowed == nil {
			choice.Allowed = []string{}
		}
	}
	return choice
}

// ownFunctions returns the names of the request's own functions: those that are allowed, or all if that is nil.
func (l *toolLoop) ownFunctions(allowed []string) []string {
	if allowed != nil {
		return allowed
	}
	names := []string{}
	for _, own := range l.request.Tools {
		names = append(names, own.Name)
	}
	return names
}

func (l *toolLoop) chosenFunctions(chosen []events.MCPChoice) (names []string) {
	for _, o := range l.offers {
		if slices.ContainsFunc(chosen, func(c events.MCPChoice) bool { return c.Selects(o.server.Label, o.tool) }) {
			names = append(names, o.function.Name)
		}
	}
	return names
}

// cannotBeForced reports whether the next generation would have to call a tool, and have none to call.
func (l *toolLoop) cannotBeForced() bool {
	next := events.Request{Tools: slices.Concat(l.request.Tools, l.functions()), ToolChoice: l.choice()}
	return next.ToolChoice.Mode == events.ChooseRequired && len(next.CallableTools()) == 0
}

// host makes a call an MCP server's, if its function stands for a listed tool or is meant to.
func (cs *calls) host(c *call, function string) {
	switch o := cs.loop.find(func(o offer) bool { return o.function.Name == function }); {
	case o != nil && o.server.Approval.IsNeededFor(o.tool):
		// The specification has no events for the arguments of such an item, and a cut one must not be approved.
		c.hosted, c.withheld = newHosted(events.MCPApprovalRequest, o.server, o.tool), true
	case o != nil:
		c.hosted = newHosted(events.MCPCall, o.server, o.tool)
	case !cs.offered(function):
		c.hosted = cs.loop.mistakenCall(function)
	}
	if c.hosted != nil && !cs.loop.hasRoomFor(cs.hosted+1) {
		c.isOverLimit, cs.overLimit = true, true
	}
}

// mistakenCall takes a function that was not offered. If it can only be meant for a server, the client could do nothing
// with it, so it becomes a call that has no tool and fails. Otherwise the result is nil. l may be nil.
func (l *toolLoop) mistakenCall(function string) *hosted {
	if l == nil || l.request.MCP == nil {
		return nil
	}
	servers := l.request.MCP.Servers
	isOnlyPlace := len(servers) == 1 && len(l.request.Tools) == 0
	for i := range servers {
		name, hasLabel := strings.CutPrefix(function, events.FunctionName(servers[i].Label, ""))
		if name != "" && (hasLabel || isOnlyPlace) {
			h := newHosted(events.MCPCall, &servers[i], nil)
			h.view.Name = name
			return h
		}
	}
	return nil
}
