package store

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"respool/events"
)

// The first byte of a packed column.
const (
	packedPlain = 0
	packedZstd  = 1
	packedS2    = 2
	// packedThin is zstd over events.ThinEvents.
	packedThin = 3
)

// documentVersion is the byte that events.Encode puts before a document's JSON.
const documentVersion = 1

// packAbove is the size from which Postgres would move a value out of its row.
const packAbove = 1800

var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest)) // fails only on bad options
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil) // likewise
		return d
	})
)

func pack(data []byte) []byte {
	if len(data) > packAbove {
		return compress(data)
	}
	return append(append(make([]byte, 0, len(data)+1), packedPlain), data...)
}

// packHot is for a commit's rows, where speed matters more than size.
func packHot(data []byte) []byte {
	const worthwhile = 600
	if len(data) < worthwhile {
		return pack(data)
	}
	buf := make([]byte, 1+s2.MaxEncodedLen(len(data)))
	buf[0] = packedS2
	return buf[:1+len(s2.Encode(buf[1:], data))]
}

func compress(data []byte) []byte { return encoder().EncodeAll(data, []byte{packedZstd}) }

func unpack(column []byte) ([]byte, error) {
	switch {
	case len(column) == 0:
		return nil, errors.New("a packed column is empty")
	case column[0] == packedPlain:
		return column[1:], nil
	case column[0] == packedS2:
		return s2.Decode(nil, column[1:])
	case column[0] == packedZstd:
		return decoder().DecodeAll(column[1:], nil)
	case column[0] == packedThin:
		thin, err := decoder().DecodeAll(column[1:], nil)
		if err != nil {
			return nil, err
		}
		return events.FattenEvents(thin)
	}
	return nil, fmt.Errorf("packing %d is unknown to this release of respool", column[0])
}

func packDocument(v any) []byte { return pack(events.Encode(v)) }

// packJSON is packDocument for a document that is JSON already. It spares a long answer a second scan by the encoder.
func packJSON(document []byte) []byte {
	return pack(slices.Concat([]byte{documentVersion}, document))
}

func unpackDocument(column []byte, v any) error {
	data, err := unpack(column)
	if err != nil {
		return err
	}
	return events.Decode(data, v)
}

func unpackEvents(column []byte) ([]events.Event, error) {
	data, err := unpack(column)
	if err != nil {
		return nil, err
	}
	_, list, err := events.DecodeEvents(data)
	return list, err
}

func unpackDeltas(column []byte) ([]events.Delta, error) {
	data, err := unpack(column)
	if err != nil {
		return nil, err
	}
	return events.DecodeDeltas(data)
}
