package gateway

import (
	"cmp"
	"context"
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

// restoreResults replaces each call or list that a client has sent back without its result by the stored item of the same id.
// OpenAI looks these up, so pydantic-ai leaves them out. An item that is not stored stays as it is.
func (g *Gateway) restoreResults(ctx context.Context, p *Prepared, items []events.Item) error {
	var ids []string
	for _, item := range items {
		if lacksResult(item) && item.ID != "" {
			ids = append(ids, item.ID)
		}
	}
	if ids == nil {
		return nil
	}
	stored, err := g.findItems(ctx, p.tenant, ids, &p.thread)
	if err != nil {
		return fmt.Errorf("find the results of hosted calls: %w", err)
	}
	for i, item := range items {
		if original := stored[item.ID]; lacksResult(item) && original.Type == item.Type {
			items[i] = original
			delete(stored, item.ID) // or a small request could repeat a large result without limit
		}
	}
	return nil
}

func lacksResult(item events.Item) bool {
	isHosted := item.Type == events.MCPCall || item.Type == events.MCPList
	return isHosted && item.Output == nil && item.MCP.Error == nil && len(item.MCP.Tools) == 0
}

// knownLists returns the newest list that a history has of each of the request's servers, without the tools that are not allowed.
func knownLists(r *events.Request, items []events.Item) map[string][]events.MCPTool {
	lists := map[string][]events.MCPTool{}
	for _, item := range slices.Backward(items) {
		if item.Type != events.MCPList || item.Status != events.Completed || item.MCP.Error != nil {
			continue
		}
		_, hasNewer := lists[item.MCP.Server]
		if server := r.MCP.Server(item.MCP.Server); server != nil && !hasNewer {
			lists[server.Label] = allowedTools(server, item.MCP.Tools)
		}
	}
	return lists
}

// allowedTools holds a list that a client may have written to the rules of a listing: its length, and one tool of each name.
func allowedTools(server *events.MCPServer, list []events.MCPTool) (allowed []events.MCPTool) {
	if len(list) > events.MaxMCPTools {
		return nil
	}
	isMet := map[string]bool{}
	for _, tool := range list {
		if !isMet[tool.Name] && server.Allowed.Selects(&tool) {
			allowed = append(allowed, tool)
		}
		isMet[tool.Name] = true
	}
	return allowed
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
	// A refusal waits for the end of the model's turn, so that the prompt does not end with words that followed the request.
	var plain, refused []events.Item
	for i, item := range items {
		if !item.Continuable() {
			plain, refused = append(plain, refused...), nil
		}
		switch item.Type {
		case events.MCPList, events.MCPApprovalResponse:
		case events.MCPCall:
			item.ID = cmp.Or(item.ID, fmt.Sprintf("mcp_call_%d", i))
			plain = append(plain, item.AsFunctionCall()...)
		case events.MCPApprovalRequest:
			if refusal := approvals.refusalAt(i, item.ID); refusal != "" {
				item.Output = &events.CallOutput{Text: refusal}
				refused = item.AsFunctionCall()
			}
		default:
			plain = append(plain, item)
		}
	}
	return append(plain, refused...)
}
