package store

import (
	"respool/events"
	"respool/store/internal/codec"
)

// A ShortLog is a projector's copy of a whole log, for as long as that is short. It lets the
// commit that ends the log seal it too. The zero value is an empty log, and nil is one that has grown too long.
type ShortLog codec.ShortLog

// Add returns the log with one more row, or nil if it is then too long.
// encodedEvents is a result of events.EncodeEvents. Add may be called on nil.
func (l *ShortLog) Add(deltas []events.Delta, encodedEvents []byte) *ShortLog {
	return (*ShortLog)((*codec.ShortLog)(l).Add(deltas, encodedEvents))
}
