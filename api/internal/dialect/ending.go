package dialect

import (
	"fmt"
	"net/http"
	"slices"

	"respool/events"
)

// An Ending is an outcome that a dialect shows as a finish reason.
type Ending int

// The endings that Chat Completions and Messages have words for.
const (
	EndedTurn Ending = iota
	EndedWithCall
	EndedByLimit
	EndedByFilter
)

// EndingOf returns how a response ended. One that failed or was cancelled has
// no finish reason, so it is returned as an *events.Problem.
func EndingOf(r *events.Response) (Ending, error) {
	switch {
	case r.Status == events.Cancelled:
		return 0, &events.Problem{
			Status: http.StatusConflict, Code: "cancelled", ResponseID: r.ID, Message: fmt.Sprintf("Response %s was cancelled.", r.ID),
		}
	case r.Error != nil:
		return 0, failure(r)
	case r.IncompleteDetails != nil && r.IncompleteDetails.Reason == events.ReasonContentFilter:
		return EndedByFilter, nil
	case r.Status == events.Incomplete:
		return EndedByLimit, nil
	case slices.ContainsFunc(r.Output, func(item events.Item) bool { return item.Type.IsCall() }):
		return EndedWithCall, nil
	}
	return EndedTurn, nil
}

// failure returns a failed response as an HTTP error.
func failure(r *events.Response) *events.Problem {
	id, cause := r.ID, r.Error
	problem := &events.Problem{
		Status: events.StatusOfCode(cause.Code), Code: cause.Code, ResponseID: id,
		Message: fmt.Sprintf("%s (response %s)", cause.Message, id),
	}
	if cause.Code == events.CodeContextLength {
		problem.Param = "input"
	}
	if slices.ContainsFunc(r.Output, func(item events.Item) bool { return item.Type == events.MCPList && item.Status == events.Failed }) {
		problem.Status, problem.Code, problem.Param = http.StatusFailedDependency, "http_error", "tools"
	}
	return problem
}
