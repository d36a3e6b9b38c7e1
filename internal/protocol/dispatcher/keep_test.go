package dispatcher_test

import (
	"testing"
	"time"

	"respool/internal/protocol/dispatcher"
	"respool/internal/schedule"
)

// breakOff reports the only run of engine a as broken off. The store does not know yet.
func (f *fleet) breakOff() {
	e := f.engine("a")
	ended := schedule.Run{Key: e.runs[0].Key, Stage: schedule.Ended, BrokeOff: true}
	e.runs = nil
	f.report(e, ended)
	f.step()
}

func TestTheSlotOfABrokenStreamIsKeptForItsNextAttempt(t *testing.T) {
	f := newFleet(t, 1)
	f.create("stream")
	f.create("queued", priority)
	f.breakOff()
	f.elapse(200 * time.Millisecond)
	f.expect("stream on a")

	f.store("stream", interrupted(schedule.Retry{}))
	f.Receive(f.now, dispatcher.Message{Recheck: []string{"stream"}})
	f.step()
	f.expect("stream on a")
	f.finish("stream", 1)
	f.expect("queued on a")
}

func TestAKeptSlotIsReleasedIfNoFurtherAttemptComes(t *testing.T) {
	f := newFleet(t, 1)
	f.create("stream")
	f.create("queued")
	f.breakOff()
	delete(f.tickets, "stream")
	f.elapse(time.Second)
	f.expect("stream on a", "queued on a")
}
