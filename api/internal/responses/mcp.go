package responses

import (
	"cmp"
	"encoding/json"

	"respool/api/internal/request"
	"respool/events"
)

// mcpTool is a tool of the type mcp, as clients write it.
type mcpTool struct {
	Label         string            `json:"server_label"`
	URL           string            `json:"server_url"`
	About         string            `json:"server_description"`
	Connector     string            `json:"connector_id"`
	Tunnel        string            `json:"tunnel_id"`
	Authorization string            `json:"authorization"`
	Headers       map[string]string `json:"headers"`
	Allowed       json.RawMessage   `json:"allowed_tools"`
	Approval      json.RawMessage   `json:"require_approval"`
}

func readMCPServer(c *request.Checker, path string, data json.RawMessage, earlier []events.MCPServer) events.MCPServer {
	var in mcpTool
	c.Decode(path, data, &in)
	const onlyURLs = "is not supported; give a server_url that --mcp-allow allows"
	if in.Connector != "" {
		c.Unsupported(path+".connector_id", onlyURLs)
	}
	if in.Tunnel != "" {
		c.Unsupported(path+".tunnel_id", onlyURLs)
	}
	server := c.MCPServer(request.MCPFields{
		Label:       request.Field{Path: path + ".server_label", Text: in.Label},
		URL:         request.Field{Path: path + ".server_url", Text: in.URL},
		Token:       request.Field{Path: path + ".authorization", Text: in.Authorization},
		HeadersPath: path + ".headers", Headers: in.Headers,
	}, earlier)
	server.About = in.About
	server.Allowed = readFilter(c, path+".allowed_tools", in.Allowed)
	server.Approval = readApproval(c, path+".require_approval", in.Approval)
	return server
}

// readFilter reads a list of names or an object. It returns nil if the field is absent.
func readFilter(c *request.Checker, path string, data json.RawMessage) *events.MCPFilter {
	if !request.IsSet(data) {
		return nil
	}
	var in struct {
		Names    []string `json:"tool_names"`
		ReadOnly *bool    `json:"read_only"`
	}
	isList := data[0] == '['
	switch {
	case isList:
		c.Decode(path, data, &in.Names)
	case data[0] == '{':
		c.Decode(path, data, &in)
	default:
		c.Invalid(path, "must be an array of names, or an object with tool_names or read_only")
	}
	c.MCPToolCount(path, len(in.Names))
	return &events.MCPFilter{Names: in.Names, ReadOnly: in.ReadOnly, IsList: isList}
}

func readApproval(c *request.Checker, path string, data json.RawMessage) (approval events.MCPApproval) {
	if !request.IsSet(data) || data[0] != '{' {
		c.Decode(path, data, &approval.Mode)
		c.OneOf(path, approval.Mode, events.ApproveAlways, events.ApproveNever)
		approval.Mode = cmp.Or(approval.Mode, events.ApproveAlways)
		return approval
	}
	var in struct {
		Always json.RawMessage `json:"always"`
		Never  json.RawMessage `json:"never"`
	}
	c.Decode(path, data, &in)
	approval.Always, approval.Never = readFilter(c, path+".always", in.Always), readFilter(c, path+".never", in.Never)
	for _, filter := range []*events.MCPFilter{approval.Always, approval.Never} {
		if filter != nil {
			filter.IsList = false // the specification has only objects here
		}
	}
	return approval
}

// mcpFields are those that only the items of hosted MCP tools have.
type mcpFields struct {
	Server    string          `json:"server_label"`
	Error     json.RawMessage `json:"error"`
	RequestID string          `json:"approval_request_id"`
	Approve   *bool           `json:"approve"`
	Reason    string          `json:"reason"`
}

func (in *item) mcp(c *request.Checker, path string) events.Item {
	out := events.Item{Type: in.Type, ID: in.ID, MCP: &events.MCPDetails{Server: in.Server, RequestID: in.RequestID}}
	c.Decode(path+".error", in.Error, &out.MCP.Error)
	out.Status = in.mcpStatus(c, path, out.MCP.Error != nil)
	switch in.Type {
	case events.MCPApprovalResponse:
		c.Require(path+".approval_request_id", in.RequestID != "")
		c.Require(path+".approve", in.Approve != nil)
		out.MCP.Approve, out.MCP.Reason = *cmp.Or(in.Approve, new(false)), in.Reason
		return out
	case events.MCPList:
		c.Require(path+".server_label", in.Server != "")
		out.MCP.Tools = listedTools(c, path+".tools", in.Tools)
		return out
	case events.MCPApprovalRequest:
		c.Require(path+".id", in.ID != "")
	}
	c.Require(path+".server_label", in.Server != "")
	c.Require(path+".name", in.Name != "")
	out.Name = in.Name
	c.Decode(path+".arguments", in.Arguments, &out.Arguments)
	if in.Type == events.MCPCall && request.IsSet(in.Output) {
		out.Output = &events.CallOutput{}
		c.Decode(path+".output", in.Output, &out.Output.Text)
	}
	return out
}

func (in *item) mcpStatus(c *request.Checker, path string, hasError bool) events.Status {
	const calling = "calling"
	c.OneOf(path+".status", in.Status,
		string(events.InProgress), calling, string(events.Completed), string(events.Incomplete), string(events.Failed))
	switch {
	case in.Status == calling:
		return events.InProgress
	case in.Status != "":
		return events.Status(in.Status)
	case hasError:
		return events.Failed
	}
	return events.Completed
}

func listedTools(c *request.Checker, path string, data json.RawMessage) (tools []events.MCPTool) {
	var list []json.RawMessage
	c.Decode(path, data, &list)
	request.Each(c, path, list, func(path string, tool *events.MCPTool) {
		c.Require(path+".name", tool.Name != "")
		tool.InputSchema = c.Object(path+".input_schema", tool.InputSchema)
		tools = append(tools, *tool)
	})
	return tools
}
