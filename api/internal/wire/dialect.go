package wire

import (
	"fmt"
	"net/http"
	"slices"

	"respool/events"
)

// A Dialect is one API's way of asking for a response and of showing it. No
// dialect decides how a response ended.
type Dialect struct {
	Parse   func(body []byte) (*Call, error)
	NewView func(call *Call) View
	// Envelope wraps an error.
	Envelope func(problem *events.Problem) any
	// ErrorEvent names the event that carries the envelope in a stream.
	ErrorEvent string
	// Params gives the dialect's names for fields, by their names in Responses.
	Params map[string]string
}

// A View renders the logs of one call's responses.
type View interface {
	// Add renders the next event of one choice's log. An error is how that
	// response ended, if the dialect has no other way to say it, and ends the view.
	Add(out *Frames, choice int, event events.Event) error
	// Finish ends the stream, after every log's terminal event.
	Finish(out *Frames)
	// Heartbeat keeps an idle stream open.
	Heartbeat(out *Frames)
	// Reply is the unstreamed reply: the fold of what the stream would have said.
	Reply() any
}

// An Ending is a row of the table that maps outcomes to finish reasons.
type Ending int

// The endings that Chat Completions and Messages have words for.
const (
	EndedTurn Ending = iota
	EndedWithCall
	EndedByLimit
	EndedByFilter
)

// EndingOf reads a response's outcome. The other outcomes are errors.
func EndingOf(r *events.Response) (Ending, error) {
	switch {
	case r.Status == events.Cancelled:
		return 0, &events.Problem{
			Status: http.StatusConflict, Code: "cancelled", ResponseID: r.ID, Message: fmt.Sprintf("Response %s was cancelled.", r.ID),
		}
	case r.Error != nil:
		return 0, Failure(r.ID, r.Error)
	case r.IncompleteDetails != nil && r.IncompleteDetails.Reason == events.ReasonContentFilter:
		return EndedByFilter, nil
	case r.Status == events.Incomplete:
		return EndedByLimit, nil
	case slices.ContainsFunc(r.Output, func(item events.Item) bool { return item.Type.IsCall() }):
		return EndedWithCall, nil
	}
	return EndedTurn, nil
}

// Failure is a failed response as an HTTP error.
func Failure(id string, cause *events.ResponseError) *events.Problem {
	problem := &events.Problem{
		Status: events.StatusOfCode(cause.Code), Code: cause.Code, ResponseID: id, Message: fmt.Sprintf("%s (response %s)", cause.Message, id),
	}
	if cause.Code == events.CodeContextLength {
		problem.Param = "input"
	}
	return problem
}

// OpenAIEnvelope wraps an error as OpenAI does.
func OpenAIEnvelope(p *events.Problem) any {
	type detail struct {
		Message    string  `json:"message"`
		Type       string  `json:"type"`
		Param      *string `json:"param"`
		Code       string  `json:"code"`
		ResponseID string  `json:"response_id,omitzero"`
	}
	out := detail{Message: p.Message, Type: "invalid_request_error", Code: p.Code, ResponseID: p.ResponseID}
	if p.Param != "" {
		out.Param = &p.Param
	}
	if p.Status >= http.StatusInternalServerError {
		out.Type = "server_error"
	} else if p.Status == http.StatusTooManyRequests {
		out.Type = "rate_limit_error"
	}
	return struct {
		Error detail `json:"error"`
	}{out}
}

// Wrap gives an error's envelope, with the field named as the dialect names it.
func (d *Dialect) Wrap(p *events.Problem) any {
	problem := *p
	if name, differs := d.Params[p.Param]; differs {
		problem.Param = name
	}
	return d.Envelope(&problem)
}
