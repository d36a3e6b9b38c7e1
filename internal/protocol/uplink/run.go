package uplink

import (
	"time"

	"respool/events"
)

const (
	// BacklogLimit is how many bytes of a link's runs may await their commit before their engines are made to wait.
	BacklogLimit = 4 << 20
	// ownBacklog is how many bytes a run may have however full its link is, so that a large output delays no other.
	ownBacklog = 256 << 10
)

// A runState says what the projector has told a run.
type runState int

const (
	// claiming: the run has yet to hear whether it owns its attempt.
	claiming runState = iota
	// owning: the run was granted the attempt, and may generate.
	owning
	// stopped: the projector wants nothing more of the run.
	stopped
)

// A Run is one execution of an attempt.
type Run struct {
	id    uint64
	link  *Link
	job   events.Job
	state runState
	// backlog has the encoded deltas from number committed on.
	committed    int
	backlog      [][]byte
	backlogBytes int
	// waitsForRoom says that MustWait has told the caller to wait, and no HasRoom has followed.
	waitsForRoom bool
	// unansweredSince is when the run went into a frame. It is zero again once a reply has named the run.
	unansweredSince time.Time

	// gathers says that output may wait for the heartbeat. The deltas before number urgentBefore may not. See gather.go.
	gathers      bool
	urgentBefore int
	hasOutput    bool
}

// Append queues a delta that AppendPieces has encoded. It is kept until the projector says that it is committed.
func (r *Run) Append(kind events.DeltaKind, pieces [][]byte) {
	if r.state == stopped {
		return
	}
	for _, piece := range pieces {
		r.backlog = append(r.backlog, piece)
		r.backlogBytes += len(piece)
		r.link.backlogBytes += len(piece)
	}
	r.noteAppended(kind)
}

// MustWait reports whether the caller must stop reading the engine, until an Update says HasRoom or Stopped.
func (r *Run) MustWait() bool {
	r.waitsForRoom = r.full()
	return r.waitsForRoom
}

func (r *Run) full() bool { return r.backlogBytes > ownBacklog && r.link.backlogBytes > BacklogLimit }

func (r *Run) unanswered() bool { return !r.unansweredSince.IsZero() }

// oldestWithin returns the oldest deltas, up to and including the one that uses up the room, and their size.
func (r *Run) oldestWithin(room int) (deltas [][]byte, size int) {
	count := 0
	for count < len(r.backlog) && size < room {
		size += len(r.backlog[count])
		count++
	}
	return r.backlog[:count], size
}

// dropCommitted forgets the deltas before number next.
func (r *Run) dropCommitted(next int) {
	count := next - r.committed
	for _, piece := range r.backlog[:count] {
		r.backlogBytes -= len(piece)
		r.link.backlogBytes -= len(piece)
	}
	r.committed, r.backlog = next, r.backlog[count:]
}
