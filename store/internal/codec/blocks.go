package codec

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// BlockSize is how many bytes of data each block of PackBlocks has, except the last.
const BlockSize = 256 << 10

// sizeFrameStart begins a frame that zstd decoders skip. Its four bytes of content are the size of all the blocks' data.
var sizeFrameStart = []byte{0x50, 0x2a, 0x4d, 0x18, 4, 0, 0, 0}

// PackBlocks is Pack for data of which a part must be readable without the rest. Each block is a zstd frame of
// its own, so Unpack reads the column as it does any other. Block n is column[bounds[n]:bounds[n+1]].
func PackBlocks(data []byte) (column []byte, bounds []int) {
	if len(data) <= BlockSize {
		column = Pack(data)
		return column, []int{0, len(column)}
	}
	column = append([]byte{packedZstd}, sizeFrameStart...)
	column = binary.LittleEndian.AppendUint32(column, uint32(len(data)))
	bounds = []int{0}
	for block := range slices.Chunk(data, BlockSize) {
		column = zstdEncoder().EncodeAll(block, column)
		bounds = append(bounds, len(column))
	}
	return column, bounds
}

// UnpackBlock returns the data of block n of a column that PackBlocks made.
func UnpackBlock(n int, block []byte) ([]byte, error) {
	if n > 0 {
		return zstdDecoder().DecodeAll(block, nil)
	}
	if sizeOfBlocks(block) > 0 {
		return zstdDecoder().DecodeAll(block[1:], nil)
	}
	return Unpack(block) // the column has only this block
}

// sizeOfBlocks returns the size of the data in a column of several blocks, from the column's start. It returns zero for any other column.
func sizeOfBlocks(column []byte) int {
	// A damaged column may name any size.
	const most = 256 << 20
	if len(column) == 0 || column[0] != packedZstd {
		return 0
	}
	size, hasSizeFrame := bytes.CutPrefix(column[1:], sizeFrameStart)
	if !hasSizeFrame || len(size) < 4 {
		return 0
	}
	return int(min(binary.LittleEndian.Uint32(size), most))
}
