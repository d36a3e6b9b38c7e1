// Package layout stores a prompt by reference: it says where each part of the encoded prompt
// is stored already, and puts any range of it together again. It does no I/O of its own.
//
// The request and the turn's input are in the response's own columns. The earlier turns are in
// chunks that a thread's responses share. Whatever is left goes in a further column, the rest.
package layout

// A Column is one of a response's columns that codec.PackBlocks has packed.
type Column int

// These numbers are stored.
const (
	Rest    Column = 0
	Request Column = 1
	Input   Column = 2

	columnCount = 3
)

// A Layout lists the parts of an encoded prompt, in order.
type Layout struct {
	Spans []Span `json:"spans"`
	// Bounds has the bounds of each column's blocks.
	Bounds [columnCount][]int `json:"bounds"`
}

// A Span is a part of a prompt: a range of a column's data, or else a chunk.
type Span struct {
	// Size is how many bytes of the prompt it stands for.
	Size   int    `json:"size"`
	Column Column `json:"column,omitzero"`
	Offset int    `json:"offset,omitzero"`
	// Chunk is a chunk's digest.
	Chunk []byte `json:"chunk,omitzero"`
	// Index says that the chunk is a list of further spans, and not text.
	Index bool `json:"index,omitzero"`
}

// Size returns the length of the encoded prompt.
func (l *Layout) Size() int { return totalSize(l.Spans) }

func totalSize(spans []Span) int {
	size := 0
	for _, span := range spans {
		size += span.Size
	}
	return size
}
