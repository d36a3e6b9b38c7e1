package events

// A Stamp makes the delta events of one item.
//
// Deprecated: Use Payload.Event.
type Stamp struct{ payload Payload }

// Stamp takes all but the sequence number and the delta from the payload.
//
// Deprecated: Use Payload.Event.
func (p Payload) Stamp() *Stamp { return &Stamp{p} }

// Event returns the same bytes as Payload.Event would.
func (s *Stamp) Event(sequence int, delta string) Event {
	p := s.payload
	p.Sequence, p.Delta = sequence, delta
	return p.Event()
}
