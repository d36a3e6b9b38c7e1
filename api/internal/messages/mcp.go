package messages

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"respool/api/internal/request"
	"respool/events"
)

// The types of the tool and the blocks of MCP servers.
const (
	mcpToolset = "mcp_toolset"
	mcpUse     = "mcp_tool_use"
	mcpResult  = "mcp_tool_result"
	mcpListing = "mcp_tool_listing"
)

type mcpServer struct {
	Type  string `json:"type"`
	Name  string `json:"name"`
	URL   string `json:"url"`
	Token string `json:"authorization_token"`
	// Configuration is the older form of a toolset.
	Configuration struct {
		toolConfig
		Allowed []string `json:"allowed_tools"`
	} `json:"tool_configuration"`
}

type toolConfig struct {
	Enabled *bool `json:"enabled"`
}

func (c toolConfig) isEnabled(byDefault bool) bool { return *cmp.Or(c.Enabled, &byDefault) }

// toolsetFields are those of a tool of the type mcp_toolset.
type toolsetFields struct {
	Server  string                `json:"mcp_server_name"`
	Default toolConfig            `json:"default_config"`
	Configs map[string]toolConfig `json:"configs"`
	// Pinned only selects tools. The server is asked all the same, since only it says which are safe to repeat.
	Pinned []struct {
		Name string `json:"name"`
	} `json:"tools"`
}

// readServers returns nil if there is none. The dialect has no approvals, so no call needs one.
func readServers(c *request.Checker, list []json.RawMessage) *events.MCP {
	var servers []events.MCPServer
	request.Each(c, "mcp_servers", list, func(path string, in *mcpServer) {
		c.OneOf(path+".type", in.Type, "url")
		server := c.MCPServer(request.MCPFields{
			Label: request.Field{Path: path + ".name", Text: in.Name},
			URL:   request.Field{Path: path + ".url", Text: in.URL},
			Token: request.Field{Path: path + ".authorization_token", Text: in.Token},
		}, servers)
		server.Approval.Mode = events.ApproveNever
		if in.Configuration.Allowed != nil {
			c.MCPToolCount(path+".tool_configuration.allowed_tools", len(in.Configuration.Allowed))
			server.Allowed = &events.MCPFilter{Names: in.Configuration.Allowed}
		}
		if in.Configuration.isEnabled(true) {
			servers = append(servers, server)
		}
	})
	if servers == nil {
		return nil
	}
	return &events.MCP{Servers: servers}
}

// apply narrows a server's tools to those that the toolset enables.
func (t *toolsetFields) apply(c *request.Checker, path string, mcp *events.MCP) {
	c.Require(path+".mcp_server_name", t.Server != "")
	server := mcp.Server(t.Server)
	if server == nil {
		c.Invalid(path+".mcp_server_name", "is %.80q, which is not among mcp_servers", t.Server)
		return
	}
	byDefault := t.Default.isEnabled(true)
	candidates := slices.Sorted(maps.Keys(t.Configs))
	if t.Pinned != nil {
		candidates = nil
		for _, pinned := range t.Pinned {
			candidates = append(candidates, pinned.Name)
		}
	}
	enabled, disabled := []string{}, []string{}
	for _, name := range candidates {
		if t.Configs[name].isEnabled(byDefault) {
			enabled = append(enabled, name)
		} else {
			disabled = append(disabled, name)
		}
	}
	server.Allowed = cmp.Or(server.Allowed, &events.MCPFilter{})
	server.Allowed.Except = append(server.Allowed.Except, disabled...)
	if !byDefault || t.Pinned != nil {
		server.Allowed.Names = enabled
	}
	c.MCPToolCount(path, max(len(server.Allowed.Names), len(server.Allowed.Except)))
}

// choiceOnServers forces a tool that is none of the request's own, and so must be some server's.
func choiceOnServers(name string, mcp *events.MCP) events.ToolChoice {
	choice := events.ToolChoice{Mode: events.ChooseRequired}
	for _, server := range mcp.Servers {
		choice.MCP = append(choice.MCP, events.MCPChoice{Server: server.Label, Name: name})
	}
	if len(choice.MCP) > 1 {
		choice.Allowed = []string{} // only a list of allowed tools can name several
	}
	return choice
}

// resultBlock shows how a hosted call ended. One that was cut gets a block too, so that the client can send the message back.
func resultBlock(call *events.Item) *block {
	var text string
	if call.Output != nil {
		text = call.Output.Text
	}
	if call.MCP.Error != nil {
		text = call.MCP.Error.Message
	}
	return &block{
		Type: mcpResult, ToolUseID: call.ID, IsError: new(call.Status != events.Completed), Content: []block{{Type: "text", Text: &text}},
	}
}
