package download

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestARateLimitIsWaitedOut(t *testing.T) {
	var requests atomic.Int32
	r, _ := origin(t, func(w http.ResponseWriter, request *http.Request) {
		if requests.Add(1) > maxFailures+1 {
			serveContent(w, request)
			return
		}
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	require.NoError(t, File(t.Context(), r))
	requireWhole(t, r.Path)
}

func TestARateLimitThatLastsIsAnError(t *testing.T) {
	for retryAfter, tries := range map[string]int{"0": maxRateLimitTries, "86400": 1} {
		r, ranges := origin(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", retryAfter)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		require.ErrorContains(t, File(t.Context(), r), "HTTP 429")
		require.Len(t, ranges(), tries)
	}
}

func TestTheHubsRateLimitHeaderIsRead(t *testing.T) {
	delay, stated := statedDelay(http.Header{"Ratelimit": {`"api";r=0;t=55`}})
	require.True(t, stated)
	require.Equal(t, 55*time.Second, delay)
	_, stated = statedDelay(http.Header{"Retry-After": {"soon"}})
	require.False(t, stated)
}
