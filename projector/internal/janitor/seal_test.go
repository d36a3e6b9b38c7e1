package janitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWaitsForLull(t *testing.T) {
	for _, c := range []struct {
		running       int
		sinceCaughtUp time.Duration
		want          bool
	}{
		{0, 0, false},
		{23, time.Second, false},
		{24, time.Second, true},
		{5000, 10*time.Second - 1, true},
		{5000, 10 * time.Second, false},
	} {
		require.Equal(t, c.want, waitsForLull(c.running, c.sinceCaughtUp), "%+v", c)
	}
}
