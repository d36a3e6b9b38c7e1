package gateway

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALongQueueIsCountedRarelyAndWithoutWaiting(t *testing.T) {
	const ms = time.Millisecond
	now := time.Now()
	for name, c := range map[string]struct {
		counted, stored, maxDepth int
		age                       time.Duration
		want                      countNeed
	}{
		"short, with room":                   {counted: 5, stored: 2, maxDepth: 9, age: 900 * ms, want: noCount},
		"short and old":                      {counted: 5, maxDepth: 9, age: 1100 * ms, want: countFirst},
		"short, full and just counted":       {counted: 10, maxDepth: 9, age: 50 * ms, want: noCount},
		"short and full a while ago":         {counted: 10, maxDepth: 9, age: 150 * ms, want: countFirst},
		"filled by what may have started":    {stored: 10, maxDepth: 9, age: ms, want: countFirst},
		"counted after the call arrived":     {stored: 10, maxDepth: 9, age: -ms, want: noCount},
		"long and far from the limit":        {counted: 100_000, maxDepth: 1_000_000, age: 9000 * ms, want: noCount},
		"long, far from the limit, and old":  {counted: 100_000, maxDepth: 1_000_000, age: time.Minute, want: countMeanwhile},
		"long and near the limit":            {counted: 100_000, maxDepth: 110_000, age: 2100 * ms, want: countMeanwhile},
		"long and just filled":               {counted: 100_000, stored: 5, maxDepth: 100_004, age: 1900 * ms, want: noCount},
		"long and full, with calls arriving": {counted: 100_000, maxDepth: 99_999, age: 2100 * ms, want: countMeanwhile},
		"long and full before a lull":        {counted: 100_000, maxDepth: 99_999, age: 5000 * ms, want: countFirst},
	} {
		d := depth{counted: c.counted, stored: c.stored, countedAt: now.Add(-c.age)}
		require.Equal(t, c.want, d.needOfCount(c.maxDepth, now), name)
	}
	require.Equal(t, countFirst, new(depth).needOfCount(9, now), "never counted")
}

func TestIdleQueuesAreForgotten(t *testing.T) {
	var qs queues
	now := time.Now()
	qs.use(queueKey{tenant: "idle"}, now)
	busy := qs.use(queueKey{tenant: "busy"}, now.Add(forgetAfter))
	require.Same(t, busy, qs.use(queueKey{tenant: "busy"}, now.Add(forgetAfter+time.Second)))
	require.Len(t, qs.byKey, 1)
}
