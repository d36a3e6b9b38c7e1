package gguf

import "math"

// A Q8_0 block is a half-precision scale and 32 signed bytes.
const (
	blockValues = 32
	blockBytes  = 2 + blockValues
)

func appendQ8(b []byte, values []float32) []byte {
	for ; len(values) > 0; values = values[blockValues:] {
		block := values[:blockValues]
		var largest, inverse float32
		for _, v := range block {
			largest = max(largest, v, -v)
		}
		if largest > 0 {
			inverse = 127 / largest
		}
		b = le.AppendUint16(b, toHalf(largest/127))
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

const (
	halfSign     = 0x8000
	halfInfinity = 0x7c00
)

// toHalf rounds a number that is not negative to IEEE half precision.
func toHalf(f float32) uint16 {
	if f < 0x1p-14 {
		return uint16(math.RoundToEven(float64(f) * 0x1p24))
	}
	// Move the exponent's bias from 127 to 15 and drop 13 bits, rounding to
	// even. A carry into the exponent is correct.
	bits := math.Float32bits(f) - (127-15)<<23
	return uint16(min((bits+0xfff+bits>>13&1)>>13, halfInfinity))
}

func fromHalf(h uint16) float32 {
	sign, magnitude := uint32(h&halfSign)<<16, uint32(h&^halfSign)<<13
	if h&halfInfinity == halfInfinity {
		return math.Float32frombits(sign | 0xff<<23 | magnitude)
	}
	// Multiplying moves the bias, and normalises subnormal numbers too.
	return math.Float32frombits(sign|magnitude) * 0x1p112
}
