package codec

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAColumnAndItsSummaryTellItsUnpackedSize(t *testing.T) {
	data := bytes.Repeat([]byte("word "), 100_000)
	for _, column := range [][]byte{Pack(data), PackFast(data), packPlain(data)} {
		summary := slices.Concat(binary.BigEndian.AppendUint32([]byte{summaryMark}, uint32(len(column))), column[:18])
		assert.False(t, IsSummary(column))
		assert.True(t, IsSummary(summary))
		assert.InDelta(t, len(data), UnpackedSize(column), 1)
		assert.Equal(t, UnpackedSize(column), UnpackedSize(summary))
	}
}

func FuzzUnpackedSize(f *testing.F) {
	f.Add([]byte{})
	f.Add([]byte{summaryMark, 0, 0, 0, 9, packedZstd})
	f.Add(Pack(make([]byte, 2*packAbove)))
	f.Fuzz(func(t *testing.T, column []byte) { assert.GreaterOrEqual(t, UnpackedSize(column), 0) })
}
