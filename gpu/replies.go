package gpu

import (
	"net/http"
	"strconv"

	"respool/events"
	"respool/internal/schedule"
)

const noConnection = "no connection"

// replies is what the requests of an Attempt have met, beyond what its deltas say. Its methods do nothing on nil.
type replies struct {
	// status is the HTTP status with which the latest request failed, or zero.
	status int
	// wasTooEarly says that a request was not sent, because the engine had asked for a wait.
	wasTooEarly bool
	// cannotContinue says that the attempt's error is about the transcript.
	cannotContinue bool
}

func (r *replies) noteStatus(status int) {
	if r != nil {
		r.status = status
	}
}

func (r *replies) noteCannotContinue() {
	if r != nil {
		r.cannotContinue = true
	}
}

// isSetUpFault reports whether any request would have met the problem.
func isSetUpFault(problem *events.Problem) bool {
	return isSetUpStatus(problem.EngineStatus) && problem.Code == events.CodeServerError
}

func isSetUpStatus(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed:
		return true
	default:
		return false
	}
}

// statusReason names an HTTP status for the operator, or returns otherwise if there is none.
func statusReason(status int, otherwise string) string {
	if status < 100 || status > 599 {
		return otherwise
	}
	return "HTTP " + strconv.Itoa(status)
}

// ProbeOutcome returns what an error of Probe says about the engine. An engine that limits
// the rate of all of its routes has turned the probe away. Any other is unreachable.
func ProbeOutcome(err error) schedule.Outcome {
	status := statusOf(err)
	switch {
	case status == http.StatusTooManyRequests:
		return schedule.Outcome{Kind: schedule.TurnedAway, Reason: statusReason(status, "")}
	case isDialError(err):
		return schedule.Outcome{Kind: schedule.Unreachable, Reason: noConnection}
	default:
		return schedule.Outcome{Kind: schedule.Unreachable, Reason: statusReason(status, "fails its probe")}
	}
}
