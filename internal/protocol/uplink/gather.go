package uplink

import "respool/events"

// This file decides which deltas may wait. If no client is following a response's tokens, they wait for
// the heartbeat, so that one row of the log holds many of them. The row costs more than its tokens.

// gatherBytes is how much may gather before it is sent anyway.
const gatherBytes = 16 << 10

// GatherFor lets the run's output wait, if its prompt allows that.
func (r *Run) GatherFor(prompt *events.Prompt) {
	// The fold may be the first to see a stop string, and the client waits until it has.
	r.gathers = prompt.Unstreamed && len(prompt.Request.Stop) == 0
}

// Due reports whether the run has deltas that must not wait for the heartbeat.
func (r *Run) Due() bool { return r.committed < r.urgentBefore || r.backlogBytes >= gatherBytes }

// noteGranted lets the run's start wait for its next delta. The projector has that start, and may be deferring its commit until then.
func (r *Run) noteGranted() {
	if len(r.backlog) == 1 {
		r.urgentBefore = 0
	}
}

// noteAppended decides whether the delta that has just been queued may wait. The first
// output may not, because the time to the first token is measured at its commit.
func (r *Run) noteAppended(kind events.DeltaKind) {
	isOutput := kind.IsModelOutput()
	mayWait := r.gathers && isOutput && r.hasOutput
	if !mayWait {
		r.urgentBefore = r.committed + len(r.backlog)
	}
	r.hasOutput = r.hasOutput || isOutput
}
