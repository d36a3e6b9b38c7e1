package gguf

import (
	"math"
	"slices"

	"github.com/x448/float16"
)

// A Q8_0 block is a half-precision scale and 32 signed bytes.
const (
	blockValues = 32
	blockBytes  = 2 + blockValues
)

// appendQ8 encodes values, whose number is a multiple of blockValues.
func appendQ8(b []byte, values []float32) []byte {
	for block := range slices.Chunk(values, blockValues) {
		var largest, inverse float32
		for _, v := range block {
			largest = max(largest, v, -v)
		}
		if largest > 0 {
			inverse = 127 / largest
		}
		b = le.AppendUint16(b, float16.Fromfloat32(largest/127).Bits())
		for _, v := range block {
			b = append(b, byte(int8(math.Round(float64(v*inverse)))))
		}
	}
	return b
}

func appendF32(b []byte, values []float32) []byte {
	for _, v := range values {
		b = le.AppendUint32(b, math.Float32bits(v))
	}
	return b
}
