package socket

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"respool/internal/testkit"
)

const testCapacity = 100_000

func turnOfSize(parent *turn, size int) *turn {
	return &turn{parent: parent, input: make([]byte, size-turnOverhead)}
}

func TestAFullShelfForgetsTheOldestChainOfTheLargestTenant(t *testing.T) {
	sh := newShelf(testCapacity)
	fill := func(tenant string, size int) *slot {
		sl := sh.newSlot(tenant)
		sl.put(turnOfSize(nil, size))
		return sl
	}
	modest := fill("modest", 20_000)
	older, newer := fill("greedy", 40_000), fill("greedy", 40_000)
	fork := sh.newSlot("greedy")
	fork.put(newer.get())
	require.NotNil(t, older.get(), "a fork takes no room of its own")

	newest := fill("modest", 10_000)
	require.Nil(t, older.get())
	for _, kept := range []*slot{modest, newer, fork, newest} {
		require.NotNil(t, kept.get())
	}
}

func TestOneTenantsHoldsLeaveRoomForAnothers(t *testing.T) {
	const quarter = testCapacity/4 - holdOverhead
	sh := newShelf(testCapacity)
	first := sh.hold("a", quarter)
	require.NotNil(t, first)
	require.Nil(t, sh.hold("a", 0))
	require.NotNil(t, sh.hold("b", quarter))
	require.Nil(t, sh.hold("c", 0))
	first.release()
	require.NotNil(t, sh.hold("c", quarter))
}

func TestAShelfCountsWhatItKeeps(t *testing.T) {
	testkit.Check(t, 100, func(t *rapid.T) {
		sh := newShelf(testCapacity)
		var (
			slots []*slot
			holds []*hold
		)
		for _, tenant := range []string{"a", "a", "a", "b", "b"} {
			slots = append(slots, sh.newSlot(tenant))
		}
		anySlot, anySize := rapid.SampledFrom(slots), rapid.IntRange(turnOverhead, testCapacity/3)
		t.Repeat(map[string]func(*rapid.T){
			"extend": func(t *rapid.T) {
				to, from := anySlot.Draw(t, "to"), anySlot.Draw(t, "from")
				if to.tenant != from.tenant {
					t.Skip("a chain never leaves its tenant")
				}
				to.put(turnOfSize(from.get(), anySize.Draw(t, "size")))
			},
			"empty": func(t *rapid.T) { anySlot.Draw(t, "slot").put(nil) },
			"hold": func(t *rapid.T) {
				if h := sh.hold(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "tenant"), anySize.Draw(t, "size")); h != nil {
					holds = append(holds, h)
				}
			},
			"release": func(t *rapid.T) { rapid.SampledFrom(append(holds, nil)).Draw(t, "hold").release() },
			"": func(t *rapid.T) {
				var want usage
				counted := map[*turn]bool{}
				for _, sl := range slots {
					require.LessOrEqual(t, sl.get().chainSize(), testCapacity/2)
					for kept := sl.get(); kept != nil && !counted[kept]; kept = kept.parent {
						counted[kept] = true
						want.chains += kept.size()
					}
				}
				for _, h := range holds {
					want.holds += h.size
				}
				require.Equal(t, want, sh.total)
				require.LessOrEqual(t, want.chains+want.holds, testCapacity)
			},
		})
	})
}
