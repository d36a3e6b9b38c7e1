package webhook

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestRetryDelay(t *testing.T) {
	for tries, longest := range map[int]time.Duration{
		1: time.Second, 2: 2 * time.Second, 12: 2048 * time.Second, 13: time.Hour, 999: time.Hour,
	} {
		delay := retryDelay(tries)
		require.LessOrEqual(t, delay, longest, "after %d tries", tries)
		require.Greater(t, delay, longest*3/4, "after %d tries", tries)
	}
}
