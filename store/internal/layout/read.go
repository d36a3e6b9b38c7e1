package layout

import (
	"errors"
	"fmt"
	"slices"

	"respool/store/internal/codec"
)

var errMismatch = errors.New("a prompt's layout does not match its stored parts")

// Storage reads the stored parts of one prompt.
type Storage interface {
	// Range returns column[from:to] of a packed column.
	Range(column Column, from, to int) ([]byte, error)
	// Chunks returns packed chunks by their digests.
	Chunks(digests [][]byte) (map[string][]byte, error)
}

// Read returns the bytes from..to of the encoded prompt, or as many of them as it has.
// It reads only the blocks and chunks that the range touches, and the indexes that lead to those.
func (l *Layout) Read(storage Storage, from, to int) ([]byte, error) {
	w := window{spans: l.Spans, from: from, to: min(to, l.Size())}
	if w.from >= w.to {
		return nil, nil
	}
	w.trim()
	for slices.ContainsFunc(w.spans, isIndex) {
		if err := w.openIndexes(storage); err != nil {
			return nil, err
		}
		w.trim()
	}
	chunks, err := readChunks(storage, w.spans, isText)
	if err != nil {
		return nil, err
	}

	columns := columnReader{layout: l, storage: storage}
	piece := make([]byte, 0, w.to-w.from)
	start := 0
	for _, span := range w.spans {
		first, end := max(w.from-start, 0), min(w.to-start, span.Size)
		start += span.Size
		if isText(span) {
			piece, err = appendChunk(piece, chunks[string(span.Chunk)], first, end)
		} else {
			piece, err = columns.appendRange(piece, span.Column, span.Offset+first, span.Offset+end)
		}
		if err != nil {
			return nil, err
		}
	}
	return piece, nil
}

func isIndex(span Span) bool { return span.Index }

func isText(span Span) bool { return span.Chunk != nil && !span.Index }

// A window is a range of the text that some spans stand for.
type window struct {
	spans    []Span
	from, to int
}

// trim drops the spans that are outside the range.
func (w *window) trim() {
	for len(w.spans) > 0 && w.spans[0].Size <= w.from {
		w.from -= w.spans[0].Size
		w.to -= w.spans[0].Size
		w.spans = w.spans[1:]
	}
	count, size := 0, 0
	for count < len(w.spans) && size < w.to {
		size += w.spans[count].Size
		count++
	}
	w.spans = w.spans[:count]
}

// openIndexes replaces each index by the spans that it lists.
func (w *window) openIndexes(storage Storage) error {
	indexes, err := readChunks(storage, w.spans, isIndex)
	if err != nil {
		return err
	}
	var opened []Span
	for _, span := range w.spans {
		if !span.Index {
			opened = append(opened, span)
			continue
		}
		var listed []Span
		if err := codec.UnpackDocument(indexes[string(span.Chunk)], &listed); err != nil {
			return fmt.Errorf("read an index of a prompt's history: %w", err)
		}
		opened = append(opened, listed...)
	}
	w.spans = opened
	return nil
}

func readChunks(storage Storage, spans []Span, wanted func(Span) bool) (map[string][]byte, error) {
	var digests [][]byte
	for _, span := range spans {
		if wanted(span) {
			digests = append(digests, span.Chunk)
		}
	}
	if len(digests) == 0 {
		return map[string][]byte{}, nil
	}
	return storage.Chunks(digests)
}

func appendChunk(piece, packed []byte, from, to int) ([]byte, error) {
	text, err := codec.Unpack(packed)
	if err != nil {
		return nil, fmt.Errorf("read a chunk of a prompt's history: %w", err)
	}
	if to > len(text) {
		return nil, errMismatch
	}
	return append(piece, text[from:to]...), nil
}

// A columnReader keeps the block that it read last of each column. A layout's spans go through each column in order.
type columnReader struct {
	layout  *Layout
	storage Storage
	last    [columnCount]block
}

type block struct {
	number int
	data   []byte
}

// appendRange appends the bytes from..to of a column's data.
func (r *columnReader) appendRange(piece []byte, column Column, from, to int) ([]byte, error) {
	for from < to {
		data, err := r.block(column, from/codec.BlockSize)
		if err != nil {
			return nil, err
		}
		offset := from % codec.BlockSize
		size := min(to-from, len(data)-offset)
		if size <= 0 {
			return nil, errMismatch
		}
		piece = append(piece, data[offset:offset+size]...)
		from += size
	}
	return piece, nil
}

func (r *columnReader) block(column Column, number int) ([]byte, error) {
	if column < 0 || column >= columnCount || number+1 >= len(r.layout.Bounds[column]) {
		return nil, errMismatch
	}
	if last := r.last[column]; last.data != nil && last.number == number {
		return last.data, nil
	}
	bounds := r.layout.Bounds[column]
	packed, err := r.storage.Range(column, bounds[number], bounds[number+1])
	if err != nil {
		return nil, err
	}
	data, err := codec.UnpackBlock(number, packed)
	if err != nil {
		return nil, fmt.Errorf("read a block of a prompt: %w", err)
	}
	r.last[column] = block{number: number, data: data}
	return data, nil
}
