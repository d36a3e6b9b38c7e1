// Package codec converts between values and the bytes of the store's columns. It does no I/O.
//
// These bytes are in users' databases. A packing may be added, but every
// existing one must stay readable.
package codec

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"respool/events"
)

// A packed column starts with one of these bytes, which says how the rest is compressed.
const (
	packedPlain = 0
	packedZstd  = 1
	packedS2    = 2
	// packedThin is zstd over a result of events.ThinEvents.
	packedThin = 3
)

// Each way of packing leaves short data uncompressed. These are the limits, in bytes.
const (
	// packAbove is about the size above which Postgres moves a value out of its row.
	packAbove     = 1800
	packFastFrom  = 600
	packSmallFrom = 512
)

// The library keeps an encoder for each core by default, and each encoder keeps twice its window.
const (
	zstdEncoders = 8
	zstdWindow   = 1 << 20
)

// Both constructors fail only on invalid options.
var (
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		// Text with no repeats, such as base64, still shrinks by a quarter. By default this level would store it as it is.
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
			zstd.WithEncoderConcurrency(zstdEncoders), zstd.WithWindowSize(zstdWindow))
		return encoder
	})
	zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil)
		return decoder
	})
)

// Pack returns data as a packed column. It compresses only what would not fit in its row.
func Pack(data []byte) []byte {
	if len(data) <= packAbove {
		return packPlain(data)
	}
	return packZstd(packedZstd, data)
}

// PackFast is Pack for the rows of a commit, where speed matters more than size.
func PackFast(data []byte) []byte {
	if len(data) < packFastFrom {
		return packPlain(data)
	}
	// The encoder needs room for all of the data, and a row of events shrinks to a fraction of that.
	scratch := scratchBuffers.Get().(*[scratchBytes]byte)
	defer scratchBuffers.Put(scratch)
	return slices.Concat([]byte{packedS2}, s2.Encode(scratch[:], data))
}

// scratchBytes is enough for most rows. For a longer one, the encoder makes a buffer of its own.
const scratchBytes = 256 << 10

var scratchBuffers = sync.Pool{New: func() any { return new([scratchBytes]byte) }}

// packSmall is Pack for sealed rows, where size matters more than speed.
func packSmall(data []byte) []byte {
	if len(data) < packSmallFrom {
		return packPlain(data)
	}
	return packZstd(packedZstd, data)
}

// packThin packs a result of events.EncodeEvents as small as it gets.
func packThin(encodedEvents []byte) ([]byte, error) {
	thin, err := events.ThinEvents(encodedEvents)
	if err != nil {
		return nil, err
	}
	return packZstd(packedThin, thin), nil
}

func packPlain(data []byte) []byte {
	column := make([]byte, 1+len(data))
	column[0] = packedPlain
	copy(column[1:], data)
	return column
}

func packZstd(packing byte, data []byte) []byte {
	return zstdEncoder().EncodeAll(data, []byte{packing})
}

// Unpack returns the data of a column in any packing. The result may share the column's memory.
func Unpack(column []byte) ([]byte, error) {
	if len(column) == 0 {
		return nil, errors.New("a packed column is empty")
	}
	packing, body := column[0], column[1:]
	switch packing {
	case packedPlain:
		return body, nil
	case packedS2:
		return s2.Decode(nil, body)
	case packedZstd:
		// Without room for all of a column's blocks, the decoder would copy its output once for each.
		return zstdDecoder().DecodeAll(body, make([]byte, 0, sizeOfBlocks(column)))
	case packedThin:
		thin, err := zstdDecoder().DecodeAll(body, nil)
		if err != nil {
			return nil, err
		}
		return events.ExpandEvents(thin)
	}
	return nil, fmt.Errorf("packing %d is unknown to this release of respool", packing)
}

// PackDocument returns a value as a packed column of versioned JSON.
func PackDocument(v any) []byte { return Pack(events.Encode(v)) }

// documentVersion is the byte that events.Encode puts before a document's JSON.
const documentVersion = 1

// PackJSON is PackDocument for a document that is JSON already. It spares a long answer a second scan by the encoder.
func PackJSON(document []byte) []byte {
	return Pack(slices.Concat([]byte{documentVersion}, document))
}

// UnpackDocument reverses PackDocument and PackJSON.
func UnpackDocument(column []byte, v any) error {
	data, err := Unpack(column)
	if err != nil {
		return err
	}
	return events.Decode(data, v)
}

// UnpackEvents decodes the events column of a log row.
func UnpackEvents(column []byte) ([]events.Event, error) {
	data, err := Unpack(column)
	if err != nil {
		return nil, err
	}
	_, list, err := events.DecodeEvents(data)
	return list, err
}

// UnpackDeltas decodes the deltas column of a log row.
func UnpackDeltas(column []byte) ([]events.Delta, error) {
	data, err := Unpack(column)
	if err != nil {
		return nil, err
	}
	return events.DecodeDeltas(data)
}
