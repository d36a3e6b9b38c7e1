// Package mcpclient does one task on one MCP server: it lists the tools, or calls one. It reaches only
// what the allow list has, runs a tool at most once, and says truthfully whether the call may have arrived.
// Nothing that it returns contains a credential.
package mcpclient

import (
	"context"
	"sync"
	"time"

	"respool/events"
	"respool/internal/mcpallow"
)

// setUpTimeout bounds a listing, and the handshake before a call.
const setUpTimeout = 30 * time.Second

// Config is what a Client needs.
type Config struct {
	Allow mcpallow.List
	// Timeout bounds a task, with its handshake.
	Timeout time.Duration
	// MaxResultBytes bounds the text of a call. It must be at least 1 KiB.
	MaxResultBytes int
}

// A Client is safe for concurrent use. Its tasks share a bound on memory, and nothing else.
type Client struct {
	config Config
	tiers  []tier
}

// New returns a client.
func New(config Config) *Client { return &Client{config: config, tiers: newTiers()} }

// A Result is how a task ended.
type Result struct {
	Outcome events.ToolOutcome
	// Text is valid UTF-8: a tool's result, a JSON list of events.MCPTool, or the message of an error.
	Text string
	// ErrorType and ErrorCode are an events.MCPError's. The type is empty unless the task failed.
	ErrorType string
	ErrorCode int
}

// Do does a task, and calls report once. It returns when it has taken leave of the server too,
// which the report does not wait for. If ctx ends first, the server is told to cancel the call.
func (c *Client) Do(ctx context.Context, access *events.MCPAccess, task events.ToolTask, report func(Result)) {
	s, err := c.newSession(ctx, access)
	if err != nil {
		report(noAnswer(events.ToolUnsent, err.Error()))
		return
	}
	var result Result
	if task.Name == "" {
		result = s.listTools(task.Allowed)
	} else {
		result = s.callTool(task.Name, task.Arguments)
	}
	var leaving sync.WaitGroup
	leaving.Go(s.close)
	report(result)
	leaving.Wait()
}

func noAnswer(outcome events.ToolOutcome, message string) Result {
	return Result{Outcome: outcome, Text: message, ErrorType: events.MCPProtocolError, ErrorCode: events.CodeNoAnswer}
}
