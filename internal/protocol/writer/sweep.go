package writer

import (
	"fmt"
	"time"

	"respool/events"
	"respool/store"
)

// A control is a delta that the writer adds to a log itself: a cancel, a lost worker or a timeout.
type control struct {
	id    string
	delta events.Delta
}

// liveness records when workers and readers were last heard from.
type liveness struct {
	// clock advances by one tick for each sweep, and only while the writer can
	// hear others. So an outage of its own is not taken for everybody's death.
	clock time.Duration
	// lastSeen has the responses of the latest sweep.
	lastSeen map[string]*lastSeen
	hasSwept bool
}

// lastSeen has times of the liveness clock.
type lastSeen struct {
	partition      int
	worker, reader time.Duration
}

func (l *liveness) sawWorker(id string) {
	if seen := l.lastSeen[id]; seen != nil {
		seen.worker = l.clock
	}
}

func (l *liveness) sawReader(id string) {
	if seen := l.lastSeen[id]; seen != nil {
		seen.reader = l.clock
	}
}

func (w *Writer) afterSweep(concerns []store.Concern, err error) {
	if err != nil {
		w.warn("could not sweep", err)
		return
	}
	l := &w.liveness
	if !w.leases.busDown && !w.inbox.backedUp() {
		l.clock += w.TickInterval()
	}
	kept := make(map[string]*lastSeen, len(concerns))
	var controls []control
	for _, concern := range concerns {
		seen := l.lastSeen[concern.ID]
		if seen == nil {
			seen = &lastSeen{partition: concern.Partition, worker: l.clock, reader: l.clock}
		}
		if !concern.Running {
			seen.worker = l.clock // no worker is expected to speak
		}
		kept[concern.ID] = seen
		if delta, due := w.controlFor(concern, seen); due {
			controls = append(controls, control{id: concern.ID, delta: delta})
		}
	}
	l.lastSeen, l.hasSwept = kept, true
	w.scheduleControls(controls)
}

// controlFor returns the delta that a response is due, if any.
func (w *Writer) controlFor(concern store.Concern, seen *lastSeen) (events.Delta, bool) {
	grace := time.Duration(concern.GraceMS) * time.Millisecond
	readerGone := grace > 0 && w.silentFor(seen.reader, grace+events.NoticeEvery)
	leftByEarlierProcess := w.config.OnlyOwnWorkers && !w.liveness.hasSwept && w.running[concern.ID] == nil
	workerGone := concern.Running && (leftByEarlierProcess || w.silentFor(seen.worker, w.config.Lease))
	switch {
	case concern.Cancel != "":
		return events.Delta{Kind: events.KindCancel, Text: concern.Cancel}, true
	case readerGone:
		return events.Delta{Kind: events.KindCancel, Text: events.CancelNoReader}, true
	case concern.Overdue:
		return events.Delta{Kind: events.KindAbandon, Text: fmt.Sprintf("No worker took the response within %s.", w.config.QueueTimeout)}, true
	case workerGone:
		return events.Delta{Kind: events.KindLost}, true
	}
	return events.Delta{}, false
}

// silentFor allows one tick more than the limit. The clock moves in whole
// ticks, so a sign of life may have come up to a tick later than it was noted.
func (w *Writer) silentFor(since, limit time.Duration) bool {
	return w.liveness.clock-since >= limit+w.TickInterval()
}
