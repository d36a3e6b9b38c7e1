package mcpclient

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"respool/events"
)

func (s *session) callTool(name, arguments string) Result {
	defer s.giveUpAfter(s.config.Timeout).Stop()
	arguments = cmp.Or(strings.TrimSpace(arguments), "{}")
	if arguments[0] != '{' || !json.Valid([]byte(arguments)) {
		return Result{
			Outcome: events.ToolUnsent, Text: "The arguments are not a JSON object.",
			ErrorType: events.MCPProtocolError, ErrorCode: jsonrpc.CodeInvalidParams,
		}
	}
	if err := s.connect(); err != nil {
		return s.handshakeFailure(err)
	}
	_, err := s.sdk.CallTool(s.task, &mcp.CallToolParams{Name: name, Arguments: json.RawMessage(arguments)})

	// An answer counts even if the task was ended as it came.
	call := s.record.call()
	if call.answer == nil || call.answer.Error != nil {
		return s.failure(call, err)
	}
	result := readResult(call.answer.Result)
	result.Text = s.credentials.inText.fit(result.Text, s.config.MaxResultBytes)
	return result
}

// A toolResult is the result of tools/call.
type toolResult struct {
	Type       string          `json:"resultType"`
	Content    blocks          `json:"content"`
	Structured json.RawMessage `json:"structuredContent"`
	IsError    bool            `json:"isError"`
}

func readResult(encoded []byte) Result {
	var given toolResult
	if err := json.Unmarshal(encoded, &given); err != nil {
		return noAnswer(events.ToolUnanswered, fmt.Sprintf("The MCP server's result could not be read: %v.", err))
	}
	switch given.Type {
	case "", "complete":
	case "input_required":
		return noAnswer(events.ToolAnswered, "The tool did not finish: it asks its client for more input, which respool cannot give.")
	default:
		return noAnswer(events.ToolUnanswered, fmt.Sprintf("The MCP server's result is of the type %q, which respool cannot read.", given.Type))
	}

	lines := given.Content.lines
	hasStructure := len(given.Structured) > 0 && string(given.Structured) != "null"
	if hasStructure && !given.Content.hasText {
		lines = append([]string{string(events.JSON(given.Structured))}, lines...)
	}
	result := Result{Outcome: events.ToolAnswered, Text: strings.Join(lines, "\n")}
	if given.IsError {
		result.ErrorType = events.MCPExecutionError
		result.Text = cmp.Or(result.Text, "The tool failed, and gave no message.")
	}
	return result
}
