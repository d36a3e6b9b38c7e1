package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"respool/events"
)

// maxMessageBytes bounds the message of any error but a tool's own.
const maxMessageBytes = 4 << 10

// failure explains a task whose deciding request got no result. The SDK's error is used only where the record has nothing better.
func (s *session) failure(r request, sdkErr error) Result {
	result := explain(r, context.Cause(s.task), sdkErr)
	result.Text = s.credentials.inText.fit(result.Text, min(maxMessageBytes, s.config.MaxResultBytes))
	return result
}

// handshakeFailure explains a task that never got as far as its own request.
func (s *session) handshakeFailure(sdkErr error) Result {
	result := s.failure(s.record.latest(), sdkErr)
	result.Outcome = events.ToolUnsent
	return result
}

// explain takes why the task was ended, which is nil if it was not.
func explain(r request, ended, sdkErr error) Result {
	if r.status >= http.StatusMultipleChoices {
		return explainStatus(r)
	}
	if given := r.serversError(); given != nil {
		return answeredWith(given)
	}
	outcome, message := explainSilence(r, ended, sdkErr)
	if !r.mayHaveArrived {
		outcome = events.ToolUnsent
	}
	return noAnswer(outcome, message)
}

// explainSilence returns the outcome that a request has if it may have arrived.
func explainSilence(r request, ended, sdkErr error) (events.ToolOutcome, string) {
	timeout, isTimeout := errors.AsType[timeoutError](ended)
	_, isNotAllowed := errors.AsType[notAllowedError](r.err)
	switch {
	case isTimeout:
		return events.ToolUnanswered, fmt.Sprintf("The MCP server gave %v.", timeout)
	case errors.Is(ended, errTooLarge):
		return events.ToolUnanswered, fmt.Sprintf("The MCP server's reply was not read: %v.", ended)
	case ended != nil:
		return events.ToolBroken, "respool stopped waiting for the MCP server, because it is shutting down or the response has ended."
	case isNotAllowed:
		return events.ToolUnsent, fmt.Sprintf("The request was not sent: %v.", r.err)
	case r.err != nil && !r.mayHaveArrived:
		return events.ToolUnsent, fmt.Sprintf("The MCP server could not be reached: %v.", r.err)
	case r.err != nil:
		return events.ToolBroken, fmt.Sprintf("The connection to the MCP server broke: %v.", r.err)
	case r.awaitsEvent() && !strings.Contains(fmt.Sprint(sdkErr), "failed to decode"): // the SDK has no value for this error
		return events.ToolBroken, "The MCP server's stream ended before its answer."
	default:
		return events.ToolUnanswered, fmt.Sprintf("The MCP server's reply could not be read: %v.", sdkErr)
	}
}

// awaitsEvent reports whether the answer was to come in an event stream: the reply's own, or that of the older transport.
func (r request) awaitsEvent() bool {
	return r.answer == nil && (r.mediaType == "text/event-stream" || r.status == http.StatusAccepted)
}

func explainStatus(r request) Result {
	outcome := outcomeOfStatus(r)
	// A 401 or a 403 is told as such whatever its body, because its status is what a client acts on.
	isAboutAccess := r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
	if given := r.serversError(); given != nil && outcome == events.ToolAnswered && !isAboutAccess {
		return answeredWith(given)
	}
	message := strings.TrimSpace(fmt.Sprintf("The MCP server answered HTTP %d %s", r.status, http.StatusText(r.status)))
	body := strings.TrimSpace(string(r.errorBody))
	switch {
	case r.status < http.StatusBadRequest:
		message += fmt.Sprintf(". Only a 307 or a 308 is followed, at most %d times, so give the URL that it redirects to.", maxRedirects)
	case body == "" || r.mediaType == "text/html":
		message += "."
	default:
		message += ": " + body
	}
	return Result{Outcome: outcome, Text: message, ErrorType: events.MCPHTTPError, ErrorCode: r.status}
}

func outcomeOfStatus(r request) events.ToolOutcome {
	switch r.status {
	case http.StatusTooManyRequests, http.StatusMisdirectedRequest, http.StatusTooEarly,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return events.ToolUnsent
	case http.StatusNotFound:
		// A server that has lost the session looks no further.
		if r.hasSession {
			return events.ToolUnsent
		}
	case http.StatusRequestTimeout:
		// Some proxies say this when they have waited too long for the server.
		return events.ToolBroken
	}
	switch {
	case r.status < http.StatusBadRequest:
		// Such a redirect may follow a request that was carried out.
		return events.ToolUnanswered
	case r.status >= http.StatusBadGateway:
		// These come from proxies. Even a 503 may mean that the server went away with the request.
		return events.ToolBroken
	default:
		return events.ToolAnswered
	}
}

// serversError returns the JSON-RPC error that came as the answer or in an HTTP error's body, or nil.
func (r request) serversError() *jsonrpc.Error {
	if r.answer != nil {
		given, _ := errors.AsType[*jsonrpc.Error](r.answer.Error)
		return given
	}
	var body struct {
		Version string         `json:"jsonrpc"`
		Error   *jsonrpc.Error `json:"error"`
	}
	isJSONRPC := json.Unmarshal(r.errorBody, &body) == nil && body.Version != ""
	if !isJSONRPC {
		return nil
	}
	return body.Error
}

func answeredWith(given *jsonrpc.Error) Result {
	message := given.Message
	if message == "" {
		message = "The MCP server answered with an error that has no message."
	}
	return Result{Outcome: events.ToolAnswered, Text: message, ErrorType: events.MCPProtocolError, ErrorCode: int(given.Code)}
}
