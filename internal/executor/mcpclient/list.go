package mcpclient

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"respool/events"
)

// The limits of a listing. Only the tools that its filter selects count towards the last two.
const (
	maxPages     = 256
	maxTools     = events.MaxMCPTools
	maxListBytes = 1 << 20
)

func (s *session) listTools(allowed *events.MCPFilter) Result {
	defer s.giveUpAfter(min(s.config.Timeout, setUpTimeout)).Stop()
	if err := s.connect(); err != nil {
		return s.handshakeFailure(err)
	}
	list := &toolList{allowed: allowed, credentials: s.credentials, tools: []events.MCPTool{}, names: map[string]bool{}}
	cursor := ""
	for range maxPages {
		page, err := s.sdk.ListTools(s.task, &mcp.ListToolsParams{Cursor: cursor})
		asked := s.record.latest()
		if err != nil || asked.answer == nil {
			return s.failure(asked, err)
		}
		if err := list.addPage(page.Tools, asked.answer.Result); err != nil {
			return s.unusableList(err)
		}
		if page.NextCursor == "" {
			return Result{Outcome: events.ToolAnswered, Text: string(events.JSON(list.tools))}
		}
		if page.NextCursor == cursor {
			return s.unusableList(errors.New("a page names itself as the next"))
		}
		cursor = page.NextCursor
	}
	return s.unusableList(fmt.Errorf("it has more than %d pages", maxPages))
}

func (s *session) unusableList(reason error) Result {
	message := fmt.Sprintf("The MCP server's list of tools cannot be used: %v.", reason)
	return noAnswer(events.ToolUnanswered, s.credentials.inText.fit(message, maxMessageBytes))
}

// A toolList gathers the tools that a filter selects.
type toolList struct {
	allowed     *events.MCPFilter
	credentials *credentials

	tools []events.MCPTool
	// names are those that have been met, so that only the first tool of each name counts.
	names map[string]bool
	bytes int
}

// addPage takes a page as the server wrote it. It leaves out the tools that the SDK has dropped as invalid.
func (l *toolList) addPage(valid []*mcp.Tool, encoded []byte) error {
	var page struct {
		Tools []struct {
			Name        string                 `json:"name"`
			Description string                 `json:"description"`
			InputSchema json.RawMessage        `json:"inputSchema"`
			Annotations *events.MCPAnnotations `json:"annotations"`
		} `json:"tools"`
	}
	if err := json.Unmarshal(encoded, &page); err != nil {
		return err
	}
	isValid := map[string]bool{}
	for _, tool := range valid {
		isValid[tool.Name] = tool.Name != ""
	}
	for _, tool := range page.Tools {
		if !isValid[tool.Name] || l.names[tool.Name] {
			continue
		}
		l.names[tool.Name] = true
		if err := l.add(events.MCPTool(tool)); err != nil {
			return err
		}
	}
	return nil
}

func (l *toolList) add(tool events.MCPTool) (err error) {
	// A tool whose name has a credential could be neither shown nor called.
	if !l.allowed.Selects(&tool) || l.credentials.inNames.redact(tool.Name) != tool.Name {
		return nil
	}
	tool.Description = l.credentials.inText.redact(tool.Description)
	if tool.Annotations != nil {
		tool.Annotations.Title = l.credentials.inText.redact(tool.Annotations.Title)
	}
	if !bytes.HasPrefix(tool.InputSchema, []byte("{")) {
		tool.InputSchema = json.RawMessage(`{"type":"object"}`)
	}
	tool.InputSchema, err = l.redactSchema(tool.InputSchema)
	if err != nil {
		return err
	}

	l.tools = append(l.tools, tool)
	l.bytes += len(events.JSON(tool)) + len("[]")
	switch {
	case len(l.tools) > maxTools:
		return fmt.Errorf("it has more than %d tools; choose some with allowed_tools", maxTools)
	case l.bytes > maxListBytes:
		return fmt.Errorf("it is larger than %d MiB; choose some tools with allowed_tools", maxListBytes>>20)
	}
	return nil
}

// redactSchema takes the credentials out of each key and value, and keeps the order of keys and the digits of numbers.
func (l *toolList) redactSchema(schema []byte) ([]byte, error) {
	var out strings.Builder
	lastKey := ""
	decoder := jsontext.NewDecoder(bytes.NewReader(schema), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	encoder := jsontext.NewEncoder(&out, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		secrets := l.credentials.inText
		container, read := decoder.StackIndex(decoder.StackDepth())
		isKey := container == '{' && read%2 == 0
		if isKey || (container == '[' && lastKey == "required") {
			secrets = l.credentials.inNames
		}
		token, err := decoder.ReadToken()
		if errors.Is(err, io.EOF) {
			return []byte(strings.TrimSpace(out.String())), nil
		}
		if err != nil {
			return nil, err
		}
		if kind := token.Kind(); kind == '"' || kind == '0' {
			text := token.String()
			if isKey {
				lastKey = text
			}
			if clean := secrets.redact(text); clean != text || kind == '"' {
				token = jsontext.String(clean)
			}
		}
		if err := encoder.WriteToken(token); err != nil {
			return nil, err
		}
	}
}
