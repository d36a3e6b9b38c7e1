package dispatcher_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"respool/internal/schedule"
)

func TestChatsStayOnTheirEnginesAndASharedStartHerdsNobody(t *testing.T) {
	f := newFleet(t, 8, 8, 8, 8)
	histories, homes, chatsOn := make([][]string, 24), make([]string, 24), map[string]int{}
	for turn := range 6 {
		// A stride that changes keeps plain rotation from passing for affinity.
		for i := range histories {
			chat := i * []int{1, 5, 7}[turn%3] % len(histories)
			if turn == 0 {
				histories[chat] = []string{"the same greeting"}
			}
			histories[chat] = append(histories[chat], fmt.Sprint("turn ", turn, " of ", chat))
			f.create("j", prompt(histories[chat]...))
			e, _ := f.runOf("j")
			f.finish("j", 1)
			if turn == 0 {
				homes[chat] = e.ID
				chatsOn[e.ID]++
			}
			require.Equal(t, homes[chat], e.ID)
		}
	}
	for _, e := range f.engines {
		require.InDelta(t, 6, chatsOn[e.ID], 2)
	}
}

func TestABusyWarmEngineIsWaitedForBriefly(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.create("turn1", prompt("one"))
	f.create("turn2", prompt("one", "two"))
	f.create("other", prompt("three"))
	f.finish("other", 1)
	f.elapse(300 * time.Millisecond)
	f.finish("turn1", 1)
	f.expect("turn1 on a", "other on b", "turn2 on a")

	f.create("turn3", prompt("one", "two", "three"))
	f.elapse(400 * time.Millisecond)
	f.expect("turn3 on b")
}

func TestChatDoesNotLeaveAFreeSlotToLessUrgentWork(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.create("turn1", prompt("one"))
	f.create("turn2", prompt("one", "two"))
	f.create("background", background)
	f.expect("turn1 on a", "turn2 on b")
}

func TestChatPausesARunOnItsWarmEngine(t *testing.T) {
	f := newFleet(t, 1, 1)
	f.create("flex1", flex)
	f.create("turn1", prompt("one"))
	f.create("flex2", flex, prompt("a long prompt"))
	f.finish("turn1", 1)
	f.orders = nil
	f.create("turn2", prompt("one", "two"))
	f.expect("pause flex2", "turn2 on b")
}

func TestWhatManyShareIsFollowedOnlyWhileItsEngineIsNotCrowded(t *testing.T) {
	document := strings.Repeat("x", 5000)
	for name, shared := range map[string]func(question string) option{
		"a long document": func(question string) option { return prompt(document, question) },
		"a cache key":     func(string) option { return func(t *schedule.Ticket) { t.Demand.CacheKey = 7 } },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, 64, 64, 64, 64)
			for i := range 10 {
				f.create("j", shared(fmt.Sprint("alone ", i)))
				f.finish("j", 1)
				f.expect("j on a")
			}
			for i := range 100 {
				f.create(fmt.Sprint(i), shared(fmt.Sprint("together ", i)))
			}
			for _, e := range f.engines {
				require.Less(t, len(e.runs), 35)
			}
		})
	}
}
