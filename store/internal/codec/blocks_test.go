package codec

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBlocksCanBeReadTogetherAndApart(t *testing.T) {
	for _, size := range []int{10, 5000, BlockSize, BlockSize + 1, 3 * BlockSize} {
		data := bytes.Repeat([]byte("seven b"), size)[:size]
		column, bounds := PackBlocks(data)

		whole, err := Unpack(column)
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, whole))
		require.InDelta(t, size, UnpackedSize(column), 1)

		var joined []byte
		for n := range len(bounds) - 1 {
			block, err := UnpackBlock(n, column[bounds[n]:bounds[n+1]])
			require.NoError(t, err)
			require.Len(t, block, min(BlockSize, size-len(joined)))
			joined = append(joined, block...)
		}
		require.True(t, bytes.Equal(data, joined))
	}
}

func TestTheFirstReleaseCanReadBlocks(t *testing.T) {
	data := bytes.Repeat([]byte("seven b"), BlockSize)
	column, _ := PackBlocks(data)
	require.EqualValues(t, packedZstd, column[0])
	whole, err := zstdDecoder().DecodeAll(column[1:], nil)
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, whole))
}
