package client

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// waitsOfAnOutage returns the waits between tries that all fail, on a virtual clock.
func waitsOfAnOutage(t *testing.T, retryFor, retryAfter time.Duration) (waits []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		c, err := connect(Config{URL: DefaultURL, IdleTimeout: time.Minute, RetryFor: retryFor}, func(string, ...any) {})
		require.NoError(t, err)
		var lastTry time.Time
		err = c.retry(t.Context(), func() error {
			if !lastTry.IsZero() {
				waits = append(waits, time.Since(lastTry))
			}
			lastTry = time.Now()
			return retryableError{errors.New("down"), retryAfter}
		})
		require.ErrorIs(t, err, errGaveUp)
	})
	return waits
}

func TestRetriesBackOffWithJitter(t *testing.T) {
	waits := waitsOfAnOutage(t, time.Minute, 0)
	require.GreaterOrEqual(t, len(waits), 12)
	longest := 100 * time.Millisecond
	// The last wait is cut short by the limit.
	for _, wait := range waits[:len(waits)-1] {
		require.GreaterOrEqual(t, wait, longest/2)
		require.LessOrEqual(t, wait, longest)
		longest = min(2*longest, 5*time.Second)
	}
}

func TestRetryAfterIsHonouredUpToTheLimit(t *testing.T) {
	require.Equal(t, []time.Duration{7 * time.Second, 3 * time.Second}, waitsOfAnOutage(t, 10*time.Second, 7*time.Second))
}
