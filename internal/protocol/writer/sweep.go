package writer

import (
	"fmt"
	"time"

	"respool/events"
	"respool/store"
)

// A control is a delta that the writer adds to a log itself: a client's order, a lost worker or a timeout.
type control struct {
	id    string
	delta events.Delta
}

// liveness records when workers and readers were last heard from.
type liveness struct {
	// clock advances by at most one sweepInterval for each sweep, and only while the writer can
	// hear others. So an outage of its own is not taken for everybody's death.
	clock time.Duration
	// lastSeen has the responses of the latest sweep.
	lastSeen map[string]*lastSeen
	hasSwept bool
	// sweptAt is when the latest sweep was sent, and sinceLastSweep is how long that was after the one before.
	sweptAt        time.Time
	sinceLastSweep time.Duration
	// sweepAtOnce is set when the leases have changed.
	sweepAtOnce bool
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

// idleSweepInterval is the time between sweeps while there is no response to time.
const idleSweepInterval = time.Second

func (w *Writer) sweepInterval() time.Duration { return 2 * w.TickInterval() }

func (w *Writer) sweepDue() bool {
	interval := w.sweepInterval()
	if len(w.running) == 0 && len(w.liveness.lastSeen) == 0 {
		interval = idleSweepInterval
	}
	return w.liveness.sweepAtOnce || w.isDue(w.liveness.sweptAt, interval)
}

func (w *Writer) sweep() {
	l := &w.liveness
	l.sinceLastSweep = w.now.Sub(l.sweptAt)
	l.sweptAt, l.sweepAtOnce = w.now, false
	w.ask(sweeping, Sweep{Partitions: w.Held(), QueueTimeout: w.config.QueueTimeout})
}

func (w *Writer) afterSweep(concerns []store.Concern, err error) {
	if err != nil {
		w.warn("could not sweep", err)
		return
	}
	l := &w.liveness
	if !w.leases.busDown && !w.inbox.backedUp() {
		l.clock += min(l.sinceLastSweep, w.sweepInterval())
	}
	kept := make(map[string]*lastSeen, len(concerns))
	var (
		controls []control
		toLoad   []string
	)
	for _, concern := range concerns {
		seen := l.lastSeen[concern.ID]
		if seen == nil {
			seen = &lastSeen{partition: concern.Partition, worker: l.clock, reader: l.clock}
		}
		if !concern.Running {
			seen.worker = l.clock // no worker is expected to speak
		}
		if concern.HasReader {
			seen.reader = l.clock
		}
		kept[concern.ID] = seen
		if delta, due := w.controlFor(concern, seen); due {
			controls = append(controls, control{id: concern.ID, delta: delta})
		} else if concern.Running && !w.has(concern.ID) {
			// Only the log names the run's worker, which may be dead and then sends no frame that would load it.
			toLoad = append(toLoad, concern.ID)
		}
	}
	l.lastSeen, l.hasSwept = kept, true
	w.loadLater(toLoad)
	w.scheduleControls(controls)
}

// has reports whether a response is in memory, or on its way there through a lane.
func (w *Writer) has(id string) bool { return w.running[id] != nil || w.lanes.has(id) }

// controlFor returns the delta that a response is due, if any.
func (w *Writer) controlFor(concern store.Concern, seen *lastSeen) (events.Delta, bool) {
	grace := time.Duration(concern.GraceMS) * time.Millisecond
	readerGone := grace > 0 && w.silentFor(seen.reader, grace+events.NoticeEvery)
	leftByEarlierProcess := w.config.OnlyOwnWorkers && !w.liveness.hasSwept && !w.has(concern.ID)
	workerGone := concern.Running && (leftByEarlierProcess || w.silentFor(seen.worker, w.config.WorkerTimeout))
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

// silentFor allows one sweepInterval more than the limit. The clock moves only
// at sweeps, so a sign of life may have come that much later than it was noted.
func (w *Writer) silentFor(since, limit time.Duration) bool {
	return w.liveness.clock-since >= limit+w.sweepInterval()
}
