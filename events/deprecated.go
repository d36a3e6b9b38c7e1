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

// Seal is ReasoningCipher.
//
// Deprecated: Use [ReasoningCipher].
type Seal = ReasoningCipher

// NewSeal is NewReasoningCipher.
//
// Deprecated: Use [NewReasoningCipher].
func NewSeal(serverKey []byte, tenant string, salt [saltSize]byte) *Seal {
	return NewReasoningCipher(serverKey, tenant, salt)
}

// Close is Encrypt.
//
// Deprecated: Use [ReasoningCipher.Encrypt].
func (c *ReasoningCipher) Close(text string) string { return c.Encrypt(text) }

// Unseal is DecryptReasoning.
//
// Deprecated: Use [DecryptReasoning].
func Unseal(serverKey []byte, tenant, sealed string) (string, error) {
	return DecryptReasoning(serverKey, tenant, sealed)
}

// FattenEvents is ExpandEvents.
//
// Deprecated: Use [ExpandEvents].
func FattenEvents(thin []byte) ([]byte, error) { return ExpandEvents(thin) }
