package sim

import (
	"math/rand/v2"
	"time"
)

// dice are an episode's only source of randomness.
type dice struct{ *rand.Rand }

// chance is true this many times in a thousand.
func (d dice) chance(perThousand int) bool { return perThousand > 0 && d.IntN(1000) < perThousand }

// upTo returns a duration from zero to limit.
func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(limit) + 1))
}

// around returns a duration whose mean is the one given.
func (d dice) around(mean time.Duration) time.Duration { return d.upTo(2 * mean) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
