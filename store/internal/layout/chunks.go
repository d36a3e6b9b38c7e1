package layout

import (
	"crypto/sha256"

	"respool/events"
)

const (
	// A chunk of text ends with the first item that brings it to minChunk bytes, or else at maxChunk.
	// So a history that has grown begins with the same chunks as before.
	minChunk = 4 << 10
	maxChunk = 128 << 10
	// indexSize is how many spans an index lists.
	indexSize  = 16
	digestSize = 16
)

// A Chunk is a piece of a history, or an index of such pieces. Its digest names it.
type Chunk struct{ Digest, Data []byte }

// Digest returns the name of a chunk with this data.
func Digest(data []byte) []byte {
	sum := sha256.Sum256(data)
	return sum[:digestSize]
}

// A tree collects a history's chunks. Each full group of them gets an index, and so does each full group
// of indexes. A few spans therefore stand for a history of any length, and a turn adds few chunks to it.
type tree struct {
	chunks []Chunk
	// levels has the spans that are in no index yet. Level 0 has chunks of text, and level n+1 has indexes of level n.
	levels [][]Span
}

// addItems adds the items' JSON, with commas between, and returns the end of it that is too short for a chunk.
func (t *tree) addItems(items []events.Item) (tail []byte) {
	for i := range items {
		if i > 0 {
			tail = append(tail, ',')
		}
		tail = append(tail, itemJSON(&items[i])...)
		for len(tail) >= minChunk {
			size := min(len(tail), maxChunk)
			t.add(0, tail[:size:size], size)
			tail = tail[size:]
		}
	}
	return tail
}

// add adds a chunk that stands for size bytes of the prompt.
func (t *tree) add(level int, data []byte, size int) {
	chunk := Chunk{Digest: Digest(data), Data: data}
	t.chunks = append(t.chunks, chunk)
	if level == len(t.levels) {
		t.levels = append(t.levels, nil)
	}
	t.levels[level] = append(t.levels[level], Span{Size: size, Chunk: chunk.Digest, Index: level > 0})
	if group := t.levels[level]; len(group) == indexSize {
		t.levels[level] = nil
		t.add(level+1, events.Encode(group), totalSize(group))
	}
}

// spans returns the spans that stand for all the text, in order.
func (t *tree) spans() []Span {
	var spans []Span
	for level := len(t.levels) - 1; level >= 0; level-- {
		spans = append(spans, t.levels[level]...)
	}
	return spans
}
