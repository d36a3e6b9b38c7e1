package codec

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"respool/internal/eventjson"
)

// PackPieces returns a document as a packed column, without joining it first. A text that it repeats is stored once.
func PackPieces(pieces eventjson.Pieces) []byte {
	seen := map[string]bool{}
	for _, piece := range pieces {
		if seen[piece.Text] && piece.Text != "" {
			return packWithCopies(pieces)
		}
		seen[piece.Text] = true
	}
	return packStream(pieces)
}

// PackJSONPieces is PackJSON for a document in pieces.
func PackJSONPieces(pieces eventjson.Pieces) []byte {
	return packStream(slices.Concat(eventjson.Pieces{{JSON: []byte{documentVersion}}}, pieces))
}

// A blockList gathers a column whose size is not known yet. A growing slice would leave several times that as garbage.
type blockList [][]byte

func (l *blockList) Write(block []byte) (int, error) {
	*l = append(*l, bytes.Clone(block))
	return len(block), nil
}

// packStream packs with zstd. Nothing in it can fail: the options are valid, and so is the size that it declares.
func packStream(pieces eventjson.Pieces) []byte {
	blocks := blockList{{packedZstd}}
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(zstdWindow))
	encoder.ResetContentSize(&blocks, int64(pieces.Len()))
	for chunk := range pieces.Chunks() {
		_, _ = encoder.Write(chunk)
	}
	_ = encoder.Close()
	return bytes.Join(blocks, nil)
}

// packWithCopies writes one s2 block. No compressor finds a repeat that is megabytes back, but the format can express
// one. A block is its length and then a list of operations, so the lists of separately compressed chunks can be joined.
func packWithCopies(pieces eventjson.Pieces) []byte {
	type place struct{ start, end int }
	var (
		blocks  = blockList{nil} // the first is for the header
		places  = map[string]place{}
		length  int
		scratch []byte
	)
	for _, piece := range pieces {
		if earlier, isRepeat := places[piece.Text]; isRepeat {
			blocks = append(blocks, copyOperations(length-earlier.start, earlier.end-earlier.start))
			length += earlier.end - earlier.start
			continue
		}
		start := length
		for chunk := range (eventjson.Pieces{piece}).Chunks() {
			scratch = s2.Encode(scratch[:cap(scratch)], chunk)
			_, headerBytes := binary.Uvarint(scratch)
			blocks = append(blocks, bytes.Clone(scratch[headerBytes:]))
			length += len(chunk)
		}
		if piece.Text != "" {
			places[piece.Text] = place{start: start, end: length}
		}
	}
	blocks[0] = binary.AppendUvarint([]byte{packedS2}, uint64(length))
	return bytes.Join(blocks, nil)
}

// copyOperations returns s2's operations for length bytes that repeat those from offset bytes back.
func copyOperations(offset, length int) []byte {
	const (
		// A copy has its length less one in its tag, and then a four-byte offset.
		copyTag     = 3
		longestCopy = 64
		// A long repeat goes on with the last copy's offset. Its tag is followed by a zero, and by its length less shortestRepeat in three bytes.
		repeatTag      = 7<<2 | 1
		shortestRepeat = 1<<16 + 4
		longestRepeat  = 1 << 24
	)
	var operations []byte
	for length > 0 {
		if len(operations) > 0 && length >= shortestRepeat {
			step := min(length, longestRepeat)
			extra := step - shortestRepeat
			operations = append(operations, repeatTag, 0, byte(extra), byte(extra>>8), byte(extra>>16))
			length -= step
			continue
		}
		step := min(length, longestCopy)
		operations = append(operations, byte(step-1)<<2|copyTag)
		operations = binary.LittleEndian.AppendUint32(operations, uint32(offset))
		length -= step
	}
	return operations
}
