package request

import (
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"respool/events"
)

const (
	maxMCPServers = 16
	maxMCPHeaders = 32
	// maxMCPAccess bounds a server's URL and headers together.
	maxMCPAccess = 32 << 10
)

// labelPattern keeps a label fit for the name of a function.
var labelPattern = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// reservedHeaders belong to HTTP or to MCP itself.
var reservedHeaders = []string{
	"Host", "Connection", "Content-Length", "Content-Encoding", "Transfer-Encoding", "Te", "Upgrade", "Expect", "Last-Event-Id",
	"Mcp-Session-Id", "Mcp-Method", "Mcp-Name",
}

// A Field is a text of a request, with its path for error messages.
type Field struct{ Path, Text string }

// MCPFields are what every dialect says of an MCP server. No error message quotes the URL, the token or a header's value.
type MCPFields struct {
	Label, URL, Token Field
	HeadersPath       string
	Headers           map[string]string
}

// MCPServer checks a server that follows the earlier ones of its request. The gateway checks that it is allowed.
func (c *Checker) MCPServer(in MCPFields, earlier []events.MCPServer) events.MCPServer {
	if len(earlier) == maxMCPServers {
		c.Invalid(in.Label.Path, "names one MCP server too many: a request may have %d", maxMCPServers)
	}
	c.Require(in.Label.Path, in.Label.Text != "")
	if !labelPattern.MatchString(in.Label.Text) {
		c.Invalid(in.Label.Path, "must be up to 64 letters, digits, dots, hyphens and underscores, not %.80q", in.Label.Text)
	}
	if slices.ContainsFunc(earlier, func(s events.MCPServer) bool { return s.Label == in.Label.Text }) {
		c.Invalid(in.Label.Path, "repeats the label %.80q", in.Label.Text)
	}

	access := &events.MCPAccess{URL: strings.TrimSpace(in.URL.Text), Headers: c.mcpHeaders(in)}
	c.Require(in.URL.Path, access.URL != "")
	if len(events.JSON(access)) > maxMCPAccess {
		c.Invalid(in.URL.Path, "may have at most %d KiB, with the server's headers and token", maxMCPAccess>>10)
	}
	server := events.MCPServer{Label: in.Label.Text, Access: access}
	shown, err := url.Parse(access.URL)
	if err != nil || shown.Host == "" || shown.Scheme != "http" && shown.Scheme != "https" {
		c.Invalid(in.URL.Path, "must be an http or https URL that --mcp-allow allows")
		return server
	}
	shown.User, shown.RawQuery, shown.Fragment = nil, "", ""
	server.URL = shown.String()
	return server
}

// MCPToolCount checks how many tools a field names. A projector compares each name with every tool that is listed.
func (c *Checker) MCPToolCount(path string, count int) {
	if count > events.MaxMCPTools {
		c.Invalid(path, "may name at most %d tools of MCP servers", events.MaxMCPTools)
	}
}

func (c *Checker) mcpHeaders(in MCPFields) map[string]string {
	if len(in.Headers) > maxMCPHeaders {
		c.Invalid(in.HeadersPath, "may have at most %d headers", maxMCPHeaders)
	}
	headers := map[string]string{}
	for _, given := range slices.Sorted(maps.Keys(in.Headers)) {
		name, value := http.CanonicalHeaderKey(given), strings.TrimSpace(in.Headers[given])
		_, isRepeated := headers[name]
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			c.Invalid(in.HeadersPath, "has a name that HTTP does not allow")
		case !httpguts.ValidHeaderFieldValue(value):
			c.Invalid(in.HeadersPath, "has a value for %.80s that HTTP does not allow", name)
		case isRepeated:
			c.Invalid(in.HeadersPath, "repeats %.80s", name)
		case slices.Contains(reservedHeaders, name):
			c.Invalid(in.HeadersPath, "may not set %s", name)
		}
		headers[name] = value
	}

	token := strings.TrimSpace(in.Token.Text)
	if token == "" {
		return headers
	}
	if !httpguts.ValidHeaderFieldValue(token) {
		c.Invalid(in.Token.Path, "has characters that HTTP does not allow in a header")
	}
	if headers["Authorization"] != "" {
		c.Invalid(in.Token.Path, "cannot be given together with an Authorization header")
	}
	if scheme, _, _ := strings.Cut(token, " "); !strings.EqualFold(scheme, "Bearer") {
		token = "Bearer " + token
	}
	headers["Authorization"] = token
	return headers
}
