package query

import (
	"errors"
	"runtime/debug"
	"slices"
)

// A reservation is a message of no bytes, which makes room for this many in the connection's write buffer.
// pgx otherwise grows that buffer with each large argument, and so allocates nearly three times their size.
type reservation int

// Frontend implements pgproto3.FrontendMessage.
func (reservation) Frontend() {}

// Encode implements pgproto3.FrontendMessage.
func (r reservation) Encode(buffer []byte) ([]byte, error) { return slices.Grow(buffer, int(r)), nil }

// Decode implements pgproto3.FrontendMessage.
func (reservation) Decode([]byte) error { return errors.New("a reservation is never received") }

// roomFor returns the size of the messages that send these arguments, with some to spare.
func roomFor(values [][]byte) reservation {
	const spareBytes, bytesPerArgument = 256, 6
	size := spareBytes
	for _, value := range values {
		size += bytesPerArgument + len(value)
	}
	return reservation(size)
}

// CollectIfLarge frees the garbage before or after a very large allocation. Each copy of an argument makes
// the one before it garbage, and the copies follow each other faster than the collector would run.
func CollectIfLarge(allocationBytes int) {
	const veryLarge = 20 << 20
	if allocationBytes >= veryLarge {
		debug.FreeOSMemory()
	}
}
