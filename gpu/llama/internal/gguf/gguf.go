// Package gguf handles llama.cpp's model files. It reads the little that a
// launcher must know from one, and converts plain Llama models from safetensors.
// It refuses any model that it might convert wrongly, and uses no network.
package gguf

const (
	magic     = "GGUF"
	version   = 3
	alignment = 32
)

// valueType tags a metadata value.
type valueType uint32

const (
	typeUint8 valueType = iota
	typeInt8
	typeUint16
	typeInt16
	typeUint32
	typeInt32
	typeFloat32
	typeBool
	typeString
	typeArray
	typeUint64
	typeInt64
	typeFloat64
)

// width is the size of a value in bytes, or zero if that varies or is unknown.
func (t valueType) width() int {
	switch t {
	case typeUint8, typeInt8, typeBool:
		return 1
	case typeUint16, typeInt16:
		return 2
	case typeUint32, typeInt32, typeFloat32:
		return 4
	case typeUint64, typeInt64, typeFloat64:
		return 8
	}
	return 0
}
