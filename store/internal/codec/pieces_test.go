package codec_test

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"respool/internal/eventjson"
	"respool/store/internal/codec"
)

func TestPackedPiecesUnpackToTheDocumentAndStoreARepeatOnce(t *testing.T) {
	// The lengths lie on both sides of those at which the copy takes other operations.
	for _, length := range []int{1, 64, 65, 65_603, 65_604, 65_605, 700_000} {
		random := make([]byte, length)
		_, _ = rand.NewChaCha8([32]byte{}).Read(random)
		text := eventjson.Piece{Text: hex.EncodeToString(random)[:length]}
		between := eventjson.Piece{JSON: []byte(`","`)}
		for _, pieces := range []eventjson.Pieces{{between, text}, {between, text, between, {Text: "\n"}, text, text, between}} {
			column := codec.PackPieces(pieces)
			unpacked, err := codec.Unpack(column)
			require.NoError(t, err)
			require.True(t, bytes.Equal(pieces.Join(), unpacked), "with a text of %d bytes", length)
			require.Less(t, len(column), length+12_000)
			if length > 1000 {
				require.Equal(t, len(unpacked), codec.UnpackedSize(column))
			}
		}
	}
}

func TestARepeatMayBeLongerThanOneOperation(t *testing.T) {
	text := eventjson.Piece{Text: string(bytes.Repeat([]byte("0123456789abcdefg"), 1<<20))}
	unpacked, err := codec.Unpack(codec.PackPieces(eventjson.Pieces{text, text}))
	require.NoError(t, err)
	require.True(t, string(unpacked) == text.Text+text.Text)
}
