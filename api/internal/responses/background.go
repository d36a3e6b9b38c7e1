package responses

import (
	"time"

	"respool/api/internal/request"
)

type backgroundOptions struct {
	CompletionWindow string `json:"completion_window"`
	// ContinuationID is checked to be a string, and has no effect.
	ContinuationID string `json:"continuation_id"`
}

var completionWindows = map[string]time.Duration{"2h": 2 * time.Hour, "8h": 8 * time.Hour}

// completionWindow returns how long the call may take, or zero if it is wanted as soon as possible.
func completionWindow(c *request.Checker, call *request.Call, options backgroundOptions) time.Duration {
	const param = "background_options.completion_window"
	name := options.CompletionWindow
	c.OneOf(param, name, "soonest", "2h", "8h")
	window, ok := completionWindows[name]
	switch {
	case !ok:
	case !call.Request.Background:
		c.Invalid(param, "may be %s only with background:true", name)
	case call.Stream:
		c.Invalid(param, "may be %s only without stream:true", name)
	case call.Request.ServiceTier != "":
		c.Invalid(param, "may be %s only with the default service_tier, not with %s", name, call.Request.ServiceTier)
	}
	return window
}
