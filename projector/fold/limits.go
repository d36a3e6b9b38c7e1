package fold

import (
	"fmt"

	"respool/events"
)

// The limits on one response's output. A projector holds a running response in
// memory, and an engine with no token limit may never stop.
const (
	maxOutputBytes = 32 << 20
	maxDeltas      = 1_000_000
	maxItems       = 4096
	maxCalls       = 1024
	// logprobBytes is about what one token's logprob takes as JSON.
	logprobBytes = 64
)

type size struct{ bytes, deltas int }

func (f *Fold) enforceLimits(d *events.Delta) {
	f.size.deltas++
	f.size.bytes += len(d.Text)
	for _, logprob := range d.Logprobs {
		f.size.bytes += logprobBytes * (1 + len(logprob.Top))
	}
	var limit string
	switch {
	case f.response.Status.Ended():
		return
	case f.size.bytes > maxOutputBytes:
		limit = fmt.Sprint(maxOutputBytes>>20, " MiB")
	case f.size.deltas > maxDeltas:
		limit = fmt.Sprint(maxDeltas, " deltas")
	case len(f.out.items) > maxItems:
		limit = fmt.Sprint(maxItems, " items")
	case len(f.calls.all) > maxCalls:
		limit = fmt.Sprint(maxCalls, " tool calls")
	default:
		return
	}
	f.abandon("The output went past respool's limit of " + limit + ".")
}

// OutputBytes is about how much the engine has said so far.
func (f *Fold) OutputBytes() int { return f.size.bytes }
