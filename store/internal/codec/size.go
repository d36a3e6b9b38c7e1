package codec

import (
	"encoding/binary"
	"fmt"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// A summary stands in a query's result for a column that is too large to be sent unasked, and is never stored.
// It is the byte summaryMark, the column's length in four bytes, and then the start of the column.
const (
	summaryMark   = 0xff
	summaryPrefix = 5
)

// SummarySQL returns an expression for the summary of a column. Postgres reads only the column's first page for it.
func SummarySQL(column string) string {
	return fmt.Sprintf(`('\x%x'::bytea || int4send(octet_length(%[2]s)) || substring(%[2]s FOR %d))`,
		summaryMark, column, 1+zstd.HeaderMaxSize)
}

// IsSummary reports whether a value is a summary, and not the column itself.
func IsSummary(column []byte) bool { return len(column) > summaryPrefix && column[0] == summaryMark }

// UnpackedSize returns how long a column's data is, from the column or its summary, without unpacking it.
// It returns the stored length for a column that is not packed, or whose header does not say.
func UnpackedSize(column []byte) int {
	// A damaged header may name any size, and sums of sizes must not overflow.
	const most = 1 << 30
	stored := len(column)
	if IsSummary(column) {
		stored = int(binary.BigEndian.Uint32(column[1:]))
		column = column[summaryPrefix:]
	}
	if len(column) == 0 {
		return 0
	}
	if size := sizeOfBlocks(column); size > 0 {
		return size
	}
	switch column[0] {
	case packedS2:
		if size, err := s2.DecodedLen(column[1:]); err == nil {
			return min(size, most)
		}
	case packedZstd, packedThin:
		var header zstd.Header
		if err := header.Decode(column[1:]); err == nil && header.HasFCS {
			return int(min(header.FrameContentSize, most))
		}
	}
	return stored
}

// EventsSize is UnpackedSize for the events column of a log row with this many events. It is an estimate.
func EventsSize(column []byte, count int) int {
	// eventBytes is about what an event takes beside its text. A sealed row does not store that part.
	const eventBytes = 200
	return UnpackedSize(column) + count*eventBytes
}
