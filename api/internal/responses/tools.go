package responses

import (
	"encoding/json"
	"regexp"

	"respool/api/internal/request"
	"respool/events"
)

// hosted matches the types of the tools that OpenAI runs or defines, with their
// dated variants. Any other unknown type is taken for a mistake, and refused.
var hosted = regexp.MustCompile(`^(web_search|file_search|code_interpreter|computer|image_generation|mcp|` +
	`local_shell|shell|apply_patch|tool_search|programmatic_tool_calling|clock|video_read)(_[a-z0-9_]{1,40})?$`)

// A toolHead is the fields that are read from an entry of tools before its type is known.
type toolHead struct {
	Type      string            `json:"type"`
	Execution json.RawMessage   `json:"execution"`
	Deferred  bool              `json:"defer_loading"`
	Tools     []json.RawMessage `json:"tools"`
}

func (h *toolHead) isHosted() bool {
	isClientSearch := h.Type == events.ToolSearch && string(h.Execution) == `"`+events.ExecutionClient+`"`
	return hosted.MatchString(h.Type) && !isClientSearch
}

// A toolList is one checked list of tools, without the hosted ones that respool cannot run.
type toolList struct {
	// declared are the tools as the client wrote them.
	declared []events.Tool
	// deferred names the functions that stand for the tools with defer_loading.
	deferred []string
	// taken has the name of every function that stands for one of the tools.
	taken map[string]bool
	// takesServers says that MCP servers are read into servers. In an item's list they are left out, since an item is stored as it is.
	takesServers bool
	servers      []events.MCPServer
}

// readRequestTools reads a request's own list.
func readRequestTools(c *request.Checker, list []json.RawMessage) *toolList {
	l := &toolList{taken: map[string]bool{}, takesServers: true}
	l.declared = l.read(c, "tools", list, "", false)
	return l
}

// readTools reads the list of an input item.
func readTools(c *request.Checker, path string, list []json.RawMessage) *toolList {
	l := &toolList{taken: map[string]bool{}}
	l.declared = l.read(c, path, list, "", false)
	return l
}

// read returns the tools of a namespace. The top-level list is a namespace with no name.
func (l *toolList) read(c *request.Checker, path string, list []json.RawMessage, namespace string, deferred bool) (tools []events.Tool) {
	request.Each(c, path, list, func(path string, data *json.RawMessage) {
		if tool := l.readOne(c, path, *data, namespace, deferred); tool != nil {
			tools = append(tools, *tool)
		}
	})
	return tools
}

// readOne returns nil for a hosted tool, and for a namespace that has no other tools.
func (l *toolList) readOne(c *request.Checker, path string, data json.RawMessage, namespace string, deferred bool) *events.Tool {
	var head toolHead
	c.Decode(path, data, &head)
	if head.Type == events.ToolMCP && l.takesServers && namespace == "" {
		server := readMCPServer(c, path, data, l.servers)
		l.servers = append(l.servers, server)
		return &events.Tool{Type: events.ToolMCP, MCPServer: &server}
	}
	if head.isHosted() {
		c.LeaveOut(head.Type)
		return nil
	}
	deferred = deferred || head.Deferred
	c.Require(path+".type", head.Type != "")
	var tool events.Tool
	c.Decode(path, data, &tool)
	switch {
	case tool.Type == events.ToolFunction:
		tool = c.Function(path, "parameters", tool)
	case tool.Type == events.ToolCustom:
		tool = customTool(c, path, tool)
	case tool.Type == events.ToolSearch && namespace == "":
		parameters := c.Object(path+".parameters", tool.Parameters)
		tool = events.Tool{Type: tool.Type, Name: events.ToolSearchFunction, Description: tool.Description, Parameters: parameters}
	case tool.Type == events.ToolNamespace && namespace == "":
		c.Require(path+".name", tool.Name != "")
		tool.Tools = l.read(c, path+".tools", head.Tools, tool.Name, deferred)
		if tool.Tools == nil {
			return nil
		}
		return &tool
	default:
		c.Unsupported(path+".type", "is %.80q; a tool may be a function, a custom tool, or a namespace of those", tool.Type)
	}
	name := events.FunctionName(namespace, tool.Name)
	c.Distinct(path, name, l.taken[name])
	l.taken[name] = true
	if deferred {
		l.deferred = append(l.deferred, name)
	}
	return &tool
}

func customTool(c *request.Checker, path string, tool events.Tool) events.Tool {
	c.Require(path+".name", tool.Name != "")
	if f := tool.Format; f != nil {
		c.Require(path+".format.type", f.Type != "")
		c.OneOf(path+".format.type", f.Type, "text", "grammar")
		if f.Type == "grammar" {
			c.Require(path+".format.syntax", f.Syntax != "")
			c.OneOf(path+".format.syntax", f.Syntax, "lark", "regex")
			c.Require(path+".format.definition", f.Definition != "")
		}
	}
	return events.Tool{Type: tool.Type, Name: tool.Name, Description: tool.Description, Format: tool.Format}
}
