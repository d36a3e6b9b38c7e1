package eventjson

import (
	"encoding/json"

	"respool/events"
)

// mcpItemJSON has the fields of the items of hosted MCP tools. Those that are encoded already are null in some items, and absent in others.
type mcpItemJSON struct {
	Server    string          `json:"server_label"`
	Tools     []mcpToolJSON   `json:"tools,omitzero"`
	Output    json.RawMessage `json:"output,omitzero"`
	Error     json.RawMessage `json:"error,omitzero"`
	RequestID json.RawMessage `json:"approval_request_id,omitzero"`
}

type mcpToolJSON struct {
	Name        string           `json:"name"`
	Description string           `json:"description"`
	InputSchema json.RawMessage  `json:"input_schema"`
	Annotations *annotationsJSON `json:"annotations"`
}

type annotationsJSON struct {
	Title       string `json:"title,omitzero"`
	ReadOnly    bool   `json:"readOnlyHint"`
	Idempotent  bool   `json:"idempotentHint"`
	Destructive *bool  `json:"destructiveHint,omitzero"`
	OpenWorld   *bool  `json:"openWorldHint,omitzero"`
}

func (l Layout) mcpItem(item events.Item) itemJSON {
	null := json.RawMessage("null")
	details := &mcpItemJSON{Server: item.MCP.Server}
	out := itemJSON{Type: item.Type, ID: item.ID, Status: item.Status, mcpItemJSON: details}
	if item.Type == events.MCPList {
		details.Tools, details.Error = append([]mcpToolJSON{}, convert(item.MCP.Tools, mcpTool)...), null
		if item.MCP.Error != nil {
			details.Error = events.JSON(item.MCP.Error.Message)
		}
		return out
	}
	out.Name, out.Arguments = new(item.Name), events.JSON(l.standIn(item.Arguments))
	if item.Type == events.MCPApprovalRequest {
		return out
	}
	details.Output, details.Error, details.RequestID = null, null, null
	if item.Output != nil {
		details.Output = events.JSON(l.standIn(item.Output.Text))
	}
	if item.MCP.Error != nil {
		details.Error = mcpError(item.MCP.Error)
	}
	if item.MCP.RequestID != "" {
		details.RequestID = events.JSON(item.MCP.RequestID)
	}
	return out
}

func mcpTool(tool events.MCPTool) mcpToolJSON {
	out := mcpToolJSON{Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema}
	if a := tool.Annotations; a != nil {
		out.Annotations = &annotationsJSON{
			Title: a.Title, ReadOnly: a.ReadOnly, Idempotent: a.Idempotent, Destructive: a.Destructive, OpenWorld: a.OpenWorld,
		}
	}
	return out
}

func mcpError(e *events.MCPError) json.RawMessage {
	type block struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	if e.Type == events.MCPExecutionError {
		return events.JSON(struct {
			Type    string  `json:"type"`
			Content []block `json:"content"`
		}{e.Type, []block{{Type: "text", Text: e.Message}}})
	}
	return events.JSON(struct {
		Type    string `json:"type"`
		Code    int    `json:"code"`
		Message string `json:"message"`
	}{e.Type, e.Code, e.Message})
}

// mcpServerJSON has the fields of a tool of the type mcp.
type mcpServerJSON struct {
	Label    string          `json:"server_label"`
	URL      string          `json:"server_url"`
	About    string          `json:"server_description,omitzero"`
	Allowed  json.RawMessage `json:"allowed_tools"`
	Approval json.RawMessage `json:"require_approval"`
}

func mcpServer(s *events.MCPServer) *mcpServerJSON {
	out := &mcpServerJSON{Label: s.Label, URL: s.URL, About: s.About, Allowed: mcpFilter(s.Allowed), Approval: events.JSON(s.Approval.Mode)}
	if s.Approval.Mode == "" {
		out.Approval = events.JSON(struct {
			Always json.RawMessage `json:"always,omitzero"`
			Never  json.RawMessage `json:"never,omitzero"`
		}{mcpFilter(s.Approval.Always), mcpFilter(s.Approval.Never)})
	}
	return out
}

func mcpFilter(f *events.MCPFilter) json.RawMessage {
	switch {
	case f == nil:
		return nil
	case f.IsList:
		return events.JSON(f.Names)
	}
	return events.JSON(struct {
		Names    []string `json:"tool_names,omitzero"`
		ReadOnly *bool    `json:"read_only,omitzero"`
	}{f.Names, f.ReadOnly})
}

func mcpChoice(choice events.MCPChoice) namedToolJSON {
	return namedToolJSON{Type: events.ToolMCP, Server: choice.Server, Name: choice.Name}
}
