package sim

import (
	"container/heap"
	"time"
)

// startOfTime is when every episode begins.
var startOfTime = time.Unix(1_800_000_000, 0)

// A clock is virtual time, with the actions that are due in it.
type clock struct {
	elapsed   time.Duration
	timers    timerHeap
	scheduled uint64
}

type timer struct {
	at time.Duration
	// order breaks ties, so that actions that are due together run as they were scheduled.
	order  uint64
	owner  *process
	action func()
}

func (c *clock) now() time.Time { return startOfTime.Add(c.elapsed) }

// after schedules an action that belongs to no process.
func (c *clock) after(delay time.Duration, action func()) { c.afterIn(nil, delay, action) }

// afterIn schedules an action of a process. It waits while the process is frozen, and never runs if the process has died.
func (c *clock) afterIn(owner *process, delay time.Duration, action func()) {
	c.scheduled++
	heap.Push(&c.timers, &timer{at: c.elapsed + max(delay, 0), order: c.scheduled, owner: owner, action: action})
}

// every repeats an action for as long as its process lives. The owner may be nil.
func (c *clock) every(owner *process, period time.Duration, action func()) {
	var repeat func()
	repeat = func() {
		action()
		c.afterIn(owner, period, repeat)
	}
	c.afterIn(owner, period, repeat)
}

// step moves time to the next action, and runs it.
func (c *clock) step() {
	next := heap.Pop(&c.timers).(*timer)
	c.elapsed = next.at
	switch owner := next.owner; {
	case owner != nil && owner.dead:
	case owner != nil && owner.frozenUntil > c.elapsed:
		c.afterIn(owner, owner.frozenUntil-c.elapsed, next.action)
	default:
		next.action()
	}
}

type timerHeap []*timer

func (h timerHeap) Len() int      { return len(h) }
func (h timerHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(t any)   { *h = append(*h, t.(*timer)) }

func (h timerHeap) Less(i, j int) bool {
	if h[i].at != h[j].at {
		return h[i].at < h[j].at
	}
	return h[i].order < h[j].order
}

func (h *timerHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
