package events

import (
	"encoding/json"
	"slices"
)

// ToolMCP is the type of a Tool that names an MCP server.
const ToolMCP = "mcp"

// MaxMCPTools is how many tools a server's list may have, and how many a request may name in one place.
const MaxMCPTools = 1000

// MCP is what a request needs for its tool loop.
type MCP struct {
	Servers []MCPServer `json:"servers"`
	// Lists has, by a server's label, the tools that the history has listed already. The gateway sets it.
	Lists map[string][]MCPTool `json:"lists,omitzero"`
	// Approved are the calls to make before anything is generated. The gateway sets it.
	Approved []ApprovedCall `json:"approved,omitzero"`
	// MaxRounds is how many times the model may call tools and wait for their results. The gateway sets it.
	MaxRounds int `json:"max_rounds"`
}

// Server returns the server that has this label, or nil. m may be nil.
func (m *MCP) Server(label string) *MCPServer {
	if m == nil {
		return nil
	}
	at := slices.IndexFunc(m.Servers, func(s MCPServer) bool { return s.Label == label })
	if at < 0 {
		return nil
	}
	return &m.Servers[at]
}

// An MCPServer is a server as a response shows it.
type MCPServer struct {
	Label string `json:"server_label"`
	// URL lacks the user and the query, which may be credentials.
	URL   string `json:"server_url"`
	About string `json:"server_description,omitzero"`
	// Allowed, unless it is nil, selects the tools that the model is offered.
	Allowed  *MCPFilter  `json:"allowed_tools"`
	Approval MCPApproval `json:"require_approval"`
	// Access is never encoded with the server. The store keeps it apart, encrypted.
	Access *MCPAccess `json:"-"`
}

// MCPAccess is the secret part of a server: its whole URL, and the headers to send it, with any Authorization.
type MCPAccess struct {
	URL     string            `json:"url"`
	Headers map[string]string `json:"headers,omitzero"`
}

// An MCPTool is one that a server has listed.
type MCPTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
	Annotations *MCPAnnotations `json:"annotations"`
}

// MCPAnnotations are what a server says of a tool's behaviour.
type MCPAnnotations struct {
	Title       string `json:"title,omitzero"`
	ReadOnly    bool   `json:"readOnlyHint"`
	Idempotent  bool   `json:"idempotentHint"`
	Destructive *bool  `json:"destructiveHint,omitzero"`
	OpenWorld   *bool  `json:"openWorldHint,omitzero"`
}

// IsReadOnly reports whether the server says that the tool has no effects.
func (t *MCPTool) IsReadOnly() bool { return t.Annotations != nil && t.Annotations.ReadOnly }

// IsRepeatable reports whether the server says that calling the tool again does no harm.
func (t *MCPTool) IsRepeatable() bool {
	return t.Annotations != nil && (t.Annotations.ReadOnly || t.Annotations.Idempotent)
}

// An MCPFilter selects the tools that meet all of its conditions.
type MCPFilter struct {
	// Names is no condition if it is nil.
	Names    []string `json:"tool_names,omitzero"`
	ReadOnly *bool    `json:"read_only,omitzero"`
	// Except rules tools out by name. It is for dialects that list the tools to leave out.
	Except []string `json:"except_tool_names,omitzero"`
	// IsList says that the filter was written as a bare list of names.
	IsList bool `json:"-"`
}

// Selects reports whether a tool meets the filter. A nil filter selects every tool.
func (f *MCPFilter) Selects(tool *MCPTool) bool {
	if f == nil {
		return true
	}
	isNamed := f.Names == nil || slices.Contains(f.Names, tool.Name)
	return isNamed && !slices.Contains(f.Except, tool.Name) && (f.ReadOnly == nil || *f.ReadOnly == tool.IsReadOnly())
}

// MarshalJSON writes a list or an object, as the caller did.
func (f MCPFilter) MarshalJSON() ([]byte, error) {
	type plain MCPFilter
	if f.IsList {
		return JSON(f.Names), nil
	}
	return JSON(plain(f)), nil
}

// UnmarshalJSON reads a list or an object.
func (f *MCPFilter) UnmarshalJSON(data []byte) error {
	type plain MCPFilter
	if data[0] == '[' {
		f.IsList = true
		return json.Unmarshal(data, &f.Names)
	}
	return json.Unmarshal(data, (*plain)(f))
}

// The modes of an MCPApproval.
const (
	ApproveAlways = "always"
	ApproveNever  = "never"
)

// An MCPApproval says which of a server's tools need the client's approval. It has a mode, or else filters.
type MCPApproval struct {
	Mode   string     `json:"-"`
	Always *MCPFilter `json:"always,omitzero"`
	Never  *MCPFilter `json:"never,omitzero"`
}

// IsNeededFor reports whether a tool needs approval. It does unless the client has plainly waived that.
func (a MCPApproval) IsNeededFor(tool *MCPTool) bool {
	names := func(f *MCPFilter) bool { return f != nil && (f.Names != nil || f.ReadOnly != nil) && f.Selects(tool) }
	return a.Mode != ApproveNever && (names(a.Always) || !names(a.Never))
}

// MarshalJSON writes a mode or an object.
func (a MCPApproval) MarshalJSON() ([]byte, error) {
	type plain MCPApproval
	if a.Mode != "" {
		return JSON(a.Mode), nil
	}
	return JSON(plain(a)), nil
}

// UnmarshalJSON reads a mode or an object.
func (a *MCPApproval) UnmarshalJSON(data []byte) error {
	type plain MCPApproval
	if data[0] == '"' {
		return json.Unmarshal(data, &a.Mode)
	}
	return json.Unmarshal(data, (*plain)(a))
}

// An ApprovedCall is a call that the client has approved in the request's input.
type ApprovedCall struct {
	RequestID string `json:"request_id"`
	Server    string `json:"server"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
	// Earlier is set if another response has made the call. This one then repeats that item, and calls nothing.
	Earlier *Item `json:"earlier,omitzero"`
}

// An MCPChoice is the part of a tool choice that names a server, or one of its tools.
type MCPChoice struct{ Server, Name string }

// Selects reports whether the choice names a tool, or its whole server.
func (c MCPChoice) Selects(server string, tool *MCPTool) bool {
	return c.Server == server && (c.Name == "" || c.Name == tool.Name)
}

func (t Tool) mcpJSON() []byte {
	return JSON(struct {
		Type string `json:"type"`
		*MCPServer
	}{t.Type, t.MCPServer})
}
