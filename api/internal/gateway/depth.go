package gateway

import "time"

const (
	// depthAge is how long a count is used while its queue has room.
	depthAge = time.Second
	// fullAge is how long a count is used once it shows its queue to be full.
	fullAge = 100 * time.Millisecond

	// longQueue is the depth from which a count costs more than storing a response does.
	longQueue = 2000
	// agePerResponse makes the count of a long queue last in proportion to its cost: 2 s for 100,000 responses.
	agePerResponse = 20 * time.Microsecond
	// farFactor makes it last this many times as long while a quarter of the queue is free.
	farFactor = 5
)

// A depth estimates how many responses wait in one queue. What other replicas admit shows at the next count.
type depth struct {
	// counted is what the store had at countedAt.
	counted   int
	countedAt time.Time
	// stored is how many responses this process has added since, and reserved how many it is still adding.
	stored, reserved int
}

func (d *depth) estimate() int { return d.counted + d.stored + d.reserved }

// A countNeed says whether a call makes the gateway count its queue again.
type countNeed int

const (
	noCount countNeed = iota
	// countMeanwhile starts a count, and decides on the call without waiting for it.
	countMeanwhile
	countFirst
)

// needOfCount is for a call that arrived at this time, and is refused if more than maxDepth responses wait.
func (d *depth) needOfCount(maxDepth int, arrived time.Time) countNeed {
	age := arrived.Sub(d.countedAt)
	full := d.estimate() > maxDepth
	if d.counted < longQueue {
		// Responses stored since the count may have started already, so they cannot justify a refusal.
		tooOldToRefuse := age > fullAge || age > 0 && d.stored > 0
		if age > depthAge || full && tooOldToRefuse {
			return countFirst
		}
		return noCount
	}

	maxAge := time.Duration(d.counted) * agePerResponse
	switch {
	case full:
		maxAge = max(maxAge, fullAge)
	case d.estimate() < maxDepth-maxDepth/4:
		maxAge = max(maxAge*farFactor, depthAge)
	default:
		maxAge = max(maxAge, depthAge)
	}
	switch {
	case age <= maxAge:
		return noCount
	case full && age > 2*maxAge:
		// No call has come for a while, and the queue may have drained.
		return countFirst
	}
	return countMeanwhile
}
