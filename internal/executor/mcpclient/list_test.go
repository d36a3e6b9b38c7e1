package mcpclient

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"respool/events"
	"respool/internal/testkit/mcpserver"
)

const methodList = "tools/list"

func namesOf(tools []events.MCPTool) (names []string) {
	for _, tool := range tools {
		names = append(names, tool.Name)
	}
	return names
}

func TestAListingFollowsPagesAndAppliesItsFilter(t *testing.T) {
	inEachProtocol(t, func(t *testing.T, protocol mcpserver.Protocol) {
		server := mcpserver.Start(t, mcpserver.Options{Protocol: protocol, PageSize: 2})
		list := func(allowed *events.MCPFilter) Result { return do(t, server, events.ToolTask{Allowed: allowed}) }

		assert.Equal(t, []string{"fail", "headers", "large", "put", "read", "send"}, namesOf(toolsOf(t, list(nil))))
		assert.Equal(t, []string{"headers", "large", "read"}, namesOf(toolsOf(t, list(&events.MCPFilter{ReadOnly: new(true)}))))
		assert.Equal(t, answered("[]"), list(&events.MCPFilter{Names: []string{"absent"}}))
		assert.Equal(t, []events.MCPTool{{
			Name: "put", Description: "The tool put.", InputSchema: json.RawMessage(mcpserver.Schema),
			Annotations: &events.MCPAnnotations{Idempotent: true},
		}}, toolsOf(t, list(&events.MCPFilter{Names: []string{"put"}})))
	})
}

func TestAListingKeepsSchemasAsWrittenAndSkipsUselessTools(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"object","properties":{"z":{"maximum":12345678901234567890123},"a":{"default":1.10,"pattern":"<\\d>"}}}`
	tools := toolsOf(t, do(t, answering(t, methodList, `{"tools":[
		{"name":"exact","inputSchema":`+schema+`}, null, {"description":"no name"}, {"name":"exact","description":"again"}, {"name":"bare"},
		{"name":"invalid","inputSchema":{"type":"object","x-mcp-header":"Root"}}
	]}`), events.ToolTask{}))
	assert.Equal(t, []events.MCPTool{
		{Name: "exact", InputSchema: json.RawMessage(schema)}, {Name: "bare", InputSchema: json.RawMessage(`{"type":"object"}`)},
	}, tools)
}

func TestAListingIsBounded(t *testing.T) {
	t.Parallel()
	page := func(count, descriptionBytes int) string {
		tools := make([]string, count)
		for i := range tools {
			tools[i] = fmt.Sprintf(`{"name":"t%d","description":%q}`, i, strings.Repeat("a", descriptionBytes))
		}
		return `{"tools":[` + strings.Join(tools, ",") + `]}`
	}
	tooMany := answering(t, methodList, page(maxTools+1, 0))
	endlessPages := intercept(t, mcpserver.Options{}, methodList, func(m *message) {
		m.answer(http.StatusOK, "result", fmt.Sprintf(`{"tools":[],"nextCursor":"after %s"}`, m.ID))
	})
	for text, server := range map[string]*mcpserver.Server{
		"more than 1000 tools; choose some with allowed_tools": tooMany,
		"larger than 1 MiB":   answering(t, methodList, page(2, maxListBytes/2)),
		"more than 256 pages": endlessPages.Server,
		"names itself":        answering(t, methodList, `{"tools":[],"nextCursor":"same"}`),
		"250000 JSON values":  answering(t, methodList, `{"tools":[`+strings.Repeat("{},", maxValues/2)+`{}]}`),
		"could not be read":   answering(t, methodList, `{"tools":"none"}`),
	} {
		result := do(t, server, events.ToolTask{})
		assert.Equal(t, noAnswer(events.ToolUnanswered, result.Text), result)
		assert.Contains(t, result.Text, text)
	}
	assert.Len(t, toolsOf(t, do(t, tooMany, events.ToolTask{Allowed: &events.MCPFilter{Names: []string{"t1000"}}})), 1)
}

func FuzzRedactSchema(f *testing.F) {
	f.Add([]byte(mcpserver.Schema))
	f.Add([]byte(`{"20242025":["a20242025",20242025,"\u00320242025"],"a":1e400,"a":"\ud800"}`))
	list := &toolList{credentials: newCredentials(&url.URL{}, map[string]string{"X-Api-Key": "20242025"})}
	f.Fuzz(func(t *testing.T, schema []byte) {
		if !json.Valid(schema) {
			return
		}
		clean, err := list.redactSchema(schema)
		require.NoError(t, err)
		require.True(t, json.Valid(clean) && utf8.Valid(clean), "%q", clean)
		require.NotContains(t, string(clean), "20242025")
	})
}
