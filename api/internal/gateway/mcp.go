package gateway

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"respool/events"
)

// DefaultMCPMaxRounds is for a Gateway whose MCPMaxRounds is zero.
const DefaultMCPMaxRounds = 64

// planTools checks a request's MCP servers, and gives the request its own copy of what the history will add to.
func (g *Gateway) planTools(r *events.Request) error {
	if r.MCP == nil {
		return nil
	}
	for _, server := range r.MCP.Servers {
		address, err := url.Parse(server.Access.URL)
		if err != nil || !g.MCPAllow.Allows(address) {
			return &events.Problem{
				Status: http.StatusBadRequest, Code: "mcp_server_not_allowed", Param: "tools",
				Message: fmt.Sprintf("The MCP server %.200q is not allowed. The operator can allow it with --mcp-allow.", server.URL),
			}
		}
	}
	r.MCP = &events.MCP{Servers: r.MCP.Servers, MaxRounds: cmp.Or(g.MCPMaxRounds, DefaultMCPMaxRounds)}
	return nil
}

// knownLists returns the newest list that a history has of each of the request's servers, without the tools that are not allowed.
func knownLists(r *events.Request, items []events.Item) map[string][]events.MCPTool {
	lists := map[string][]events.MCPTool{}
	for _, item := range items {
		if item.Type != events.MCPList || item.Status != events.Completed || item.MCP.Error != nil {
			continue
		}
		if server := r.MCP.Server(item.MCP.Server); server != nil {
			isRuledOut := func(tool events.MCPTool) bool { return !server.Allowed.Selects(&tool) }
			lists[server.Label] = slices.DeleteFunc(slices.Clone(item.MCP.Tools), isRuledOut)
		}
	}
	return lists
}

// dropStaleLists has a server listed again if its list lacks a tool that the request names. An earlier request may have ruled that out.
func dropStaleLists(r *events.Request) {
	for _, server := range r.MCP.Servers {
		var wanted []string
		if server.Allowed != nil {
			wanted = slices.Clone(server.Allowed.Names)
		}
		for _, chosen := range r.ToolChoice.MCP {
			if chosen.Server == server.Label && chosen.Name != "" {
				wanted = append(wanted, chosen.Name)
			}
		}
		list := r.MCP.Lists[server.Label]
		listed := make(map[string]bool, len(list))
		for _, tool := range list {
			listed[tool.Name] = true
		}
		if len(list) == 0 || slices.ContainsFunc(wanted, func(name string) bool { return !listed[name] }) {
			delete(r.MCP.Lists, server.Label)
		}
	}
}

// withoutMCPItems returns a history in which hosted calls are those of functions, with their outputs, as a model reads them.
func withoutMCPItems(items []events.Item, approvals *approvals) []events.Item {
	if !slices.ContainsFunc(items, func(item events.Item) bool { return item.Type.IsMCP() }) {
		return items
	}
	var plain []events.Item
	for i, item := range items {
		switch item.Type {
		case events.MCPList, events.MCPApprovalResponse:
		case events.MCPCall:
			item.ID = cmp.Or(item.ID, fmt.Sprintf("mcp_call_%d", i))
			plain = append(plain, item.AsFunctionCall()...)
		case events.MCPApprovalRequest:
			if refusal := approvals.refusalAt(i, item.ID); refusal != "" {
				item.Output = &events.CallOutput{Text: refusal}
				plain = append(plain, item.AsFunctionCall()...)
			}
		default:
			plain = append(plain, item)
		}
	}
	return plain
}
