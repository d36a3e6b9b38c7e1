package uplink

import "time"

// Pacing is a load policy. As the projector's replies slow down, a run reads its
// engine less often. Tokens then gather in the kernel, and share one read, one
// row and one write to the client.

const (
	// quickReply is a round trip that shows no load.
	quickReply = 3 * time.Millisecond
	// maxPace bounds the delay that pacing adds.
	maxPace = 150 * time.Millisecond
)

// A pacer keeps a moving average of how long a frame waits for its reply.
type pacer struct{ roundTrip time.Duration }

// observe caps what it takes in, so that the pace comes down soon after an outage.
func (p *pacer) observe(roundTrip time.Duration) {
	p.roundTrip = (7*p.roundTrip + min(roundTrip, maxPace)) / 8
}

// pace is the least time between two reads of an engine's stream.
func (p *pacer) pace() time.Duration {
	return min(4*max(p.roundTrip-quickReply, 0), maxPace)
}
