package download

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v7"
)

const (
	// maxRateLimitWait is how long one request may wait in all. The hub counts requests in windows of five minutes.
	maxRateLimitWait  = 6 * time.Minute
	maxRateLimitTries = 8
	// firstRateLimitDelay is for a server that does not say how long to wait.
	firstRateLimitDelay = 2 * time.Second
)

// secondsToReset finds the wait in a RateLimit header, such as the hub's `"api";r=0;t=55`.
var secondsToReset = regexp.MustCompile(`;\s*t=(\d+)`)

// NewStatusError returns the error for a response that is not the content asked for.
func NewStatusError(response *http.Response) error {
	failure := &StatusError{Code: response.StatusCode}
	if delay, stated := statedDelay(response.Header); stated && isRateLimit(failure) {
		return backoff.RetryAfter(delay, failure)
	}
	return failure
}

// WithinRateLimit calls try, and calls it again while it fails with a 429, after as long as the server asked for.
func WithinRateLimit(ctx context.Context, progress io.Writer, try func() error) error {
	var last error
	operation := func() (struct{}, error) {
		last = try()
		if last != nil && !isRateLimit(last) {
			return struct{}{}, backoff.Permanent(last)
		}
		return struct{}{}, last
	}
	delays := &backoff.ExponentialBackOff{InitialInterval: firstRateLimitDelay, Multiplier: 2, MaxInterval: backoff.DefaultMaxInterval}
	sayDelay := func(_ error, delay time.Duration) {
		Sayf(progress, "The server has had too many requests. Asking again in %s.", delay)
	}
	_, err := backoff.Retry(ctx, operation, backoff.WithBackOff(delays), backoff.WithNotify(sayDelay),
		backoff.WithMaxTries(maxRateLimitTries), backoff.WithMaxElapsedTime(maxRateLimitWait))
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return last
}

func isRateLimit(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == http.StatusTooManyRequests
}

func statedDelay(header http.Header) (delay time.Duration, stated bool) {
	text := header.Get("Retry-After")
	if date, err := http.ParseTime(text); err == nil {
		return max(time.Until(date).Round(time.Second), 0), true
	}
	if match := secondsToReset.FindStringSubmatch(header.Get("RateLimit")); text == "" && match != nil {
		text = match[1]
	}
	seconds, err := strconv.ParseUint(text, 10, 31)
	return time.Duration(seconds) * time.Second, err == nil
}
