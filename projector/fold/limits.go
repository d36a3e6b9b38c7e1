package fold

import (
	"fmt"

	"respool/events"
)

// logprobBytes is about what one token's logprob takes as JSON.
const logprobBytes = 64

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
	case f.size.bytes > f.rules.MaxOutputBytes:
		limit = fmt.Sprint(f.rules.MaxOutputBytes>>20, " MiB")
	case f.size.deltas > f.rules.MaxDeltas:
		limit = fmt.Sprint(f.rules.MaxDeltas, " deltas")
	case len(f.out.items) > f.rules.MaxItems:
		limit = fmt.Sprint(f.rules.MaxItems, " items")
	case len(f.calls.all) > f.rules.MaxCalls:
		limit = fmt.Sprint(f.rules.MaxCalls, " tool calls")
	default:
		return
	}
	f.abandon("The output went past respool's limit of " + limit + ".")
}

// OutputBytes returns about how many bytes the engine has sent so far.
func (f *Fold) OutputBytes() int { return f.size.bytes }
