// Package uplink is the worker's side of the protocol, as a state machine. A
// Link delivers the deltas of one partition's runs to that partition's
// projector, and does none of the I/O.
//
// The caller's duties are:
//
//  1. Open a run for each job, and append its start.
//  2. Pass each reply to Receive, and act on the updates that come back.
//  3. Call Tick once every Heartbeat.
//  4. After any of these, call NextFrame and send the frame if there is one.
//
// One frame is in flight at a time. So an idle link sends a delta at once, and
// a busy one gathers many into each frame. A Link is not safe for concurrent use.
package uplink

import (
	"slices"
	"time"

	"respool/events"
)

// Heartbeat is how often every run is named in a frame, and unacknowledged deltas are sent again.
const Heartbeat = 400 * time.Millisecond

type linkState int

const (
	// readyToSend: the latest frame has had its reply, so the next can go at once.
	readyToSend linkState = iota
	// awaitingReply: the next frame waits for that reply, or for the heartbeat.
	awaitingReply
)

// A Link is the state of one worker's runs in one partition. The zero value has no runs.
type Link struct {
	// runs are in the order in which they were opened.
	runs []*Run
	byID map[uint64]*Run
	// backlogBytes is the sum of the runs'.
	backlogBytes int

	state        linkState
	heartbeatDue bool
	// latestFrame is the number of the last frame that was sent.
	latestFrame int
	// silentSince is when the oldest frame with no reply was sent. It is zero if there is none.
	silentSince time.Time
	pacer       pacer
}

// Open adds a run, whose id the caller draws at random.
func (l *Link) Open(job events.Job, id uint64) *Run {
	run := &Run{id: id, link: l, job: job}
	if l.byID == nil {
		l.byID = map[uint64]*Run{}
	}
	l.byID[id] = run
	l.runs = append(l.runs, run)
	return run
}

// Tick makes the next frame a heartbeat, which goes even if the last frame has had no reply.
func (l *Link) Tick() { l.heartbeatDue = true }

// MaySend reports whether NextFrame would send waiting deltas now.
func (l *Link) MaySend() bool { return l.state == readyToSend || l.heartbeatDue }

// A Frame is a message for the projector. Its replies must come back with its number.
type Frame struct {
	Number int
	Data   []byte
}

// NextFrame packs about room bytes of deltas, from each run's first uncommitted
// one on, and reports false if there is nothing to send. It writes over buffer.
func (l *Link) NextFrame(now time.Time, buffer []byte, room int) (Frame, bool) {
	if !l.MaySend() {
		return Frame{}, false
	}
	isHeartbeat := l.heartbeatDue
	l.heartbeatDue = false

	data := append(buffer[:0], events.NewFrame()...)
	named := 0
	for i := range l.runs {
		// Each frame starts with another run, so that none is left out of full frames for long.
		run := l.runs[(l.latestFrame+i)%len(l.runs)]
		// The last reply left this run out. Sending it again at once would only get the same silence.
		if run.unanswered() && !isHeartbeat {
			continue
		}
		if !run.Due() && !isHeartbeat {
			continue
		}
		deltas, size := run.oldestWithin(room)
		// A run whose start is not committed cannot be named without that start.
		isSignOfLife := isHeartbeat && run.committed > 0
		if len(deltas) == 0 && !isSignOfLife {
			continue
		}
		data = events.AppendRun(data, &run.job, run.id, run.committed, deltas)
		if !run.unanswered() {
			run.unansweredSince = now
		}
		room -= size
		named++
	}
	if named == 0 {
		l.state, l.silentSince = readyToSend, time.Time{}
		return Frame{}, false
	}
	l.state = awaitingReply
	l.latestFrame++
	if l.silentSince.IsZero() {
		l.silentSince = now
	}
	return Frame{Number: l.latestFrame, Data: data}, true
}

// Lag is the longest that any run has waited for a reply.
func (l *Link) Lag(now time.Time) time.Duration {
	var lag time.Duration
	for _, run := range l.runs {
		if run.unanswered() {
			lag = max(lag, now.Sub(run.unansweredSince))
		}
	}
	return lag
}

// Pace is the least time that a run should leave between two reads of its engine.
func (l *Link) Pace() time.Duration { return l.pacer.pace() }

func (l *Link) remove(run *Run) {
	l.backlogBytes -= run.backlogBytes
	run.state, run.backlog, run.backlogBytes = stopped, nil, 0
	delete(l.byID, run.id)
	l.runs = slices.DeleteFunc(l.runs, func(other *Run) bool { return other == run })
}
