package writer

import (
	"time"

	"respool/events"
)

// This file has the load policies. Each trades a little delay for fewer or
// smaller commits. None of them affects whether a log is right.

// commitGap is the least time from the start of one batch to the start of the
// next. A commit has a fixed cost, so with several responses running it pays to let their frames gather.
func commitGap(running int) time.Duration {
	const (
		freeResponses = 4
		perResponse   = 250 * time.Microsecond
		longest       = 3 * time.Millisecond
	)
	return min(time.Duration(max(running-freeResponses, 0))*perResponse, longest)
}

// startDelay is how long the commit of a start may wait for the run's first output.
func startDelay(running int) time.Duration {
	const whenIdle = 2 * time.Millisecond
	return whenIdle + 4*commitGap(running)
}

// mergeFrom is how many responses must be running before text is merged. With fewer, an event for each token is affordable.
const mergeFrom = 24

// mergeText marks the deltas that share the next delta's event. The marks are
// stored with the deltas, so folding them again gives the same events.
func mergeText(deltas []events.Delta, running int) {
	for i := range deltas {
		delta := &deltas[i]
		isPlainText := (delta.Kind == events.KindText || delta.Kind == events.KindReasoning) && delta.Logprobs == nil
		nextIsSameKind := i+1 < len(deltas) && deltas[i+1].Kind == delta.Kind
		delta.RunsOn = running >= mergeFrom && isPlainText && nextIsSameKind
	}
}

const (
	// endingBytesPerBatch bounds the total output of the responses that finish in one batch.
	endingBytesPerBatch = 128 << 10
	// maxEndingDelay is how long an ending can be postponed.
	maxEndingDelay = time.Second
)

// An endingBudget spreads a burst of endings over several batches. An ending
// repeats the whole output several times, and the tokens of every other
// response wait for its commit. The zero value is a new batch's.
type endingBudget struct{ spentBytes int }

// admit reports whether an ending of this size, postponed for this long so far, goes into the batch.
func (b *endingBudget) admit(outputBytes int, postponedFor time.Duration) bool {
	if b.spentBytes >= endingBytesPerBatch && postponedFor < maxEndingDelay {
		return false
	}
	b.spentBytes += outputBytes
	return true
}

// delayAfterFailures is how long a further attempt waits, after this many that were charged to the response.
func delayAfterFailures(failures int) time.Duration {
	const (
		shortest     = 250 * time.Millisecond
		maxDoublings = 3
	)
	if failures <= 0 {
		return 0
	}
	return shortest << min(failures-1, maxDoublings)
}

// delayAfterHandBacks lets a response keep its place in the queue at first. One that
// engines turn away again and again steps aside, in case the fault lies with the request.
func delayAfterHandBacks(handBacks int) time.Duration {
	const withoutDelay = 2
	return delayAfterFailures(handBacks - withoutDelay)
}
