package client

import (
	"fmt"
	"strings"

	"respool/events"
)

func isCall(item events.Item) bool { return item.Type == events.FunctionCall || item.CallID != "" }

// statusLine says how a response ended, beginning with its status.
func statusLine(r *events.Response) string {
	var why []string
	if r.Error != nil {
		why = append(why, fmt.Sprintf("%s (%s)", strings.TrimSuffix(r.Error.Message, "."), r.Error.Code))
	}
	if r.IncompleteDetails != nil {
		why = append(why, reason(r))
	}
	for _, item := range r.Output {
		switch {
		case !isCall(item) || item.Status == events.Completed:
		case item.Name == "":
			why = append(why, "a call was cut short before its name")
		default:
			why = append(why, fmt.Sprintf("the call to %s was cut short and must not be run", item.Name))
		}
	}
	if len(why) == 0 {
		return string(r.Status)
	}
	return string(r.Status) + ": " + strings.Join(why, "; ")
}

func reason(r *events.Response) string {
	reason := r.IncompleteDetails.Reason
	switch {
	case reason == events.ReasonContentFilter:
		return "the engine's content filter stopped it (content_filter)"
	case reason != events.ReasonMaxOutputTokens:
		return reason
	case r.MaxOutputTokens != nil && r.Usage != nil && r.Usage.OutputTokens >= *r.MaxOutputTokens:
		return fmt.Sprintf("it reached its token limit of %d (max_output_tokens)", *r.MaxOutputTokens)
	}
	return "it reached a limit of the engine's, such as the end of the context (max_output_tokens)"
}

// describeHosted says what became of a call of an MCP server.
func describeHosted(item *events.Item) string {
	call := fmt.Sprintf("%s on %s %s", item.Name, item.MCP.Server, item.Arguments)
	switch {
	case item.Type == events.MCPApprovalRequest:
		return "needs approval: " + call
	case item.MCP.Error != nil:
		return fmt.Sprintf("%s: %s: %.200s", item.Status, call, item.MCP.Error.Message)
	}
	return "called: " + call
}
