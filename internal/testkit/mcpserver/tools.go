package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"respool/internal/testkit"
)

// The tools of every server. Each takes Arguments.
const (
	// Read is read-only, Put is idempotent, and Send has effects. Each answers with its name and the text, as in "read: hello".
	Read = "read"
	Put  = "put"
	Send = "send"
	// Fail answers with an error of its own, which is "fail: " and the text.
	Fail = "fail"
	// Large is read-only, and answers with the text, Repeat times.
	Large = "large"
	// Headers is read-only, and answers with the headers of its HTTP request. Under Legacy it sees none.
	Headers = "headers"
)

// Arguments are those of every tool.
type Arguments struct {
	Text string `json:"text,omitzero"`
	// Gate makes the tool wait until Release is called with this name, or until the call is cancelled.
	Gate   string `json:"gate,omitzero"`
	Repeat int    `json:"repeat,omitzero"`
}

// Schema is the input schema of every tool.
const Schema = `{"type":"object","properties":{"text":{"type":"string"},"gate":{"type":"string"},"repeat":{"type":"integer"}}}`

// An Execution is one time that a tool began.
type Execution struct {
	Tool string
	// Arguments are as they came.
	Arguments string
	Header    http.Header
	// Cancelled closes if the call is cancelled while it waits at its gate.
	Cancelled chan struct{}
}

// Executions returns those of a tool so far, the earliest first.
func (s *Server) Executions(tool string) []*Execution {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.executions), func(e *Execution) bool { return e.Tool != tool })
}

// Count returns how many times a tool has begun.
func (s *Server) Count(tool string) int { return len(s.Executions(tool)) }

// Await waits until a tool has begun this many times, and returns that execution.
func (s *Server) Await(t testing.TB, tool string, count int) *Execution {
	t.Helper()
	testkit.Until(t, "the tool "+tool+" has begun", func() bool { return s.Count(tool) >= count })
	return s.Executions(tool)[count-1]
}

// Release opens a gate for good. It may be called once for each.
func (s *Server) Release(gate string) { close(s.gate(gate)) }

func (s *Server) gate(name string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gates[name] == nil {
		s.gates[name] = make(chan struct{})
	}
	return s.gates[name]
}

func (s *Server) addTools() {
	readOnly := &mcp.ToolAnnotations{ReadOnlyHint: true}
	echo := func(e *Execution, a Arguments) string { return e.Tool + ": " + a.Text }
	s.addTool(Read, readOnly, echo)
	s.addTool(Put, &mcp.ToolAnnotations{IdempotentHint: true}, echo)
	s.addTool(Send, nil, echo)
	s.addTool(Fail, nil, echo)
	s.addTool(Large, readOnly, func(_ *Execution, a Arguments) string { return strings.Repeat(a.Text, a.Repeat) })
	s.addTool(Headers, readOnly, func(e *Execution, _ Arguments) string {
		var lines strings.Builder
		_ = e.Header.Write(&lines) // a Builder takes everything
		return lines.String()
	})
}

func (s *Server) addTool(name string, annotations *mcp.ToolAnnotations, answer func(*Execution, Arguments) string) {
	tool := &mcp.Tool{Name: name, Description: "The tool " + name + ".", InputSchema: json.RawMessage(Schema), Annotations: annotations}
	s.MCP.AddTool(tool, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		execution := s.record(request)
		var arguments Arguments
		if err := json.Unmarshal(request.Params.Arguments, &arguments); err != nil {
			return nil, err
		}
		if err := s.pass(ctx, execution, arguments.Gate); err != nil {
			return nil, err
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: answer(execution, arguments)}}, IsError: name == Fail}, nil
	})
}

func (s *Server) record(request *mcp.CallToolRequest) *Execution {
	execution := &Execution{Tool: request.Params.Name, Arguments: string(request.Params.Arguments), Cancelled: make(chan struct{})}
	if request.Extra != nil {
		execution.Header = request.Extra.Header
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.executions = append(s.executions, execution)
	return execution
}

func (s *Server) pass(ctx context.Context, execution *Execution, gate string) error {
	if gate == "" {
		return nil
	}
	select {
	case <-s.gate(gate):
		return nil
	case <-ctx.Done():
		close(execution.Cancelled)
		return ctx.Err()
	case <-s.Host.closing:
		return errors.New("the test has ended")
	}
}
