package gpu

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"respool/events"
)

const maxMessage = 2000

// A statusError is an engine's own account of a failure, from an HTTP reply or
// from an error frame.
type statusError struct {
	status int
	// label joins the error's type and code.
	label   string
	message string
}

func (e *statusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.status, e.message) }

func statusOf(err error) int {
	if failure, ok := errors.AsType[*statusError](err); ok {
		return failure.status
	}
	return 0
}

// newStatusError reads any of the shapes that engines give an error. A status
// of zero is taken from the body.
func newStatusError(status int, body []byte) *statusError {
	var shape struct {
		Error   json.RawMessage `json:"error"`
		Message looseString     `json:"message"`
		Detail  looseString     `json:"detail"`
		Type    looseString     `json:"type"`
		Code    looseString     `json:"code"`
	}
	var bare string
	if json.Unmarshal(body, &bare) == nil {
		body = []byte(bare)
	}
	_ = json.Unmarshal(body, &shape) // a body that is not JSON is its own message
	if isSet(shape.Error) && shape.Message == "" {
		return newStatusError(status, shape.Error)
	}
	code, _ := strconv.Atoi(string(shape.Code))
	message := cmp.Or(string(shape.Message), string(shape.Detail), strings.TrimSpace(string(body)), http.StatusText(status))
	return &statusError{status: cmp.Or(status, code), label: string(shape.Type + " " + shape.Code), message: clip(message, maxMessage)}
}

func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

var overflow = regexp.MustCompile(`(?i)context[ _](length|size|window)|maximum model length|max_model_len|(prompt|input) is too long|maximum allowed length`)

func (e *statusError) loading() bool {
	return e.status == http.StatusServiceUnavailable && strings.Contains(strings.ToLower(e.message), "loading")
}

// delta tells the caller's faults from the operator's and from passing ones.
func (e *statusError) delta() events.Delta {
	refused := func(code, message string) events.Delta {
		return events.Delta{Kind: events.KindRefused, Problem: &events.Problem{Code: code, Message: message}}
	}
	switch status := e.status; {
	case status < 400 || status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests:
		return errorDelta("The engine failed: " + e.message)
	case overflow.MatchString(e.label + " " + e.message):
		return refused(events.CodeContextLength, e.message)
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		// Its own words may quote the key.
		return refused(events.CodeServerError, fmt.Sprintf("The engine refused respool's key with HTTP %d.", status))
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		return refused(events.CodeServerError, fmt.Sprintf("The engine answered HTTP %d: %s", status, e.message))
	}
	return refused(events.CodeInvalidPrompt, "The engine refused the request: "+e.message)
}

func errorDelta(message string) events.Delta {
	return events.Delta{Kind: events.KindError, Problem: &events.Problem{Message: message}}
}
