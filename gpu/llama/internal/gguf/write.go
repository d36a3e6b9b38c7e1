package gguf

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
)

var le = binary.LittleEndian

// metadata is a file's keys and values, encoded.
type metadata struct {
	count uint64
	buf   []byte
}

func appendString(b []byte, s string) []byte {
	return append(le.AppendUint64(b, uint64(len(s))), s...)
}

func (m *metadata) key(key string, t valueType) {
	m.count++
	m.buf = le.AppendUint32(appendString(m.buf, key), uint32(t))
}

func (m *metadata) array(key string, t valueType, length int) {
	m.key(key, typeArray)
	m.buf = le.AppendUint64(le.AppendUint32(m.buf, uint32(t)), uint64(length))
}

func (m *metadata) string(key, value string) {
	m.key(key, typeString)
	m.buf = appendString(m.buf, value)
}

func (m *metadata) uint(key string, value int) {
	m.key(key, typeUint32)
	m.buf = le.AppendUint32(m.buf, uint32(value))
}

func (m *metadata) float(key string, value float32) {
	m.key(key, typeFloat32)
	m.buf = le.AppendUint32(m.buf, math.Float32bits(value))
}

func (m *metadata) bool(key string, value bool) {
	m.key(key, typeBool)
	var b byte
	if value {
		b = 1
	}
	m.buf = append(m.buf, b)
}

func (m *metadata) strings(key string, values []string) {
	m.array(key, typeString, len(values))
	for _, value := range values {
		m.buf = appendString(m.buf, value)
	}
}

func (m *metadata) ints(key string, values []int32) {
	m.array(key, typeInt32, len(values))
	for _, value := range values {
		m.buf = le.AppendUint32(m.buf, uint32(value))
	}
}

// ggml's numbers for the encodings of tensors.
const (
	encodingF32  = 0
	encodingQ8_0 = 8
)

// tensor is a tensor to write, and where its values come from.
type tensor struct {
	name   string
	source safetensor
	// rotaryHeads is the number of heads of a query or key matrix, else zero.
	rotaryHeads int
}

// quantized leaves out vectors, which llama.cpp wants as floats.
func (t tensor) quantized() bool {
	return len(t.source.Shape) == 2 && t.source.columns()%blockValues == 0
}

func (t tensor) size() int {
	values := t.source.rows() * t.source.columns()
	if t.quantized() {
		return values / blockValues * blockBytes
	}
	return values * 4
}

// sourceRow maps an output row to its input. Rotary embedding rotates pairs of a
// head's rows: transformers keeps the two half a head apart, and llama.cpp keeps
// them side by side.
func (t tensor) sourceRow(row int) int {
	if t.rotaryHeads == 0 {
		return row
	}
	size := t.source.rows() / t.rotaryHeads
	within := row % size
	return row - within + within%2*size/2 + within/2
}

func padding(n int) int { return (alignment - n%alignment) % alignment }

// write keeps one row in memory at a time, whatever the size of the model.
func write(ctx context.Context, to io.Writer, meta metadata, tensors []tensor) error {
	head := le.AppendUint32([]byte(magic), version)
	head = le.AppendUint64(head, uint64(len(tensors)))
	head = append(le.AppendUint64(head, meta.count), meta.buf...)
	offset := 0
	for _, t := range tensors {
		head = le.AppendUint32(appendString(head, t.name), uint32(len(t.source.Shape)))
		for _, extent := range slices.Backward(t.source.Shape) {
			head = le.AppendUint64(head, uint64(extent))
		}
		encoding := uint32(encodingF32)
		if t.quantized() {
			encoding = encodingQ8_0
		}
		head = le.AppendUint64(le.AppendUint32(head, encoding), uint64(offset))
		offset += t.size() + padding(t.size())
	}

	w := bufio.NewWriterSize(to, 1<<20)
	if _, err := w.Write(append(head, make([]byte, padding(len(head)))...)); err != nil {
		return err
	}
	for _, t := range tensors {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := t.writeData(w); err != nil {
			return fmt.Errorf("tensor %s: %w", t.name, err)
		}
	}
	return w.Flush()
}

func (t tensor) writeData(w io.Writer) error {
	readRow := t.source.rowReader()
	var encoded []byte
	for row := range t.source.rows() {
		values, err := readRow(t.sourceRow(row))
		if err != nil {
			return err
		}
		if t.quantized() {
			encoded = appendQ8(encoded[:0], values)
		} else {
			encoded = appendF32(encoded[:0], values)
		}
		if _, err := w.Write(encoded); err != nil {
			return err
		}
	}
	_, err := w.Write(make([]byte, padding(t.size())))
	return err
}
