package events

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"respool/internal/fastjson"
)

const encodingVersion = 1

var errTruncated = errors.New("truncated message")

// JSON encodes v on one line, without HTML escapes. It is for values that contain
// only checked data, for which encoding cannot fail.
func JSON(v any) []byte { return appendJSON(nil, v) }

// Encode returns the versioned JSON form in which documents are stored and sent.
func Encode(v any) []byte { return appendJSON([]byte{encodingVersion}, v) }

func appendJSON(start []byte, v any) []byte {
	buf := bytes.NewBuffer(start)
	encoder := json.NewEncoder(buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(fmt.Sprintf("events: encode %T: %v", v, err))
	}
	return buf.Bytes()[:buf.Len()-1]
}

// Decode reverses Encode.
func Decode(data []byte, v any) error {
	r := newReader(data)
	if r.err != nil {
		return r.err
	}
	return fastjson.Unmarshal(r.data, v)
}

// A reader takes fields off a binary message. After the first error every
// field reads as zero, so callers check once, at the end.
type reader struct {
	data []byte
	err  error
}

func newReader(data []byte) *reader {
	r := &reader{data: data}
	version := r.byte()
	if r.err == nil && version != encodingVersion {
		r.fail(fmt.Errorf("encoding version %d is unknown to this release of respool", version))
	}
	return r
}

func (r *reader) more() bool { return len(r.data) > 0 }

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.data = nil
}

func (r *reader) byte() byte {
	if len(r.data) == 0 {
		r.fail(errTruncated)
		return 0
	}
	b := r.data[0]
	r.data = r.data[1:]
	return b
}

func (r *reader) uint64() uint64 {
	n, size := binary.Uvarint(r.data)
	if size <= 0 {
		r.fail(errTruncated)
		return 0
	}
	r.data = r.data[size:]
	return n
}

func (r *reader) int() int {
	n := r.uint64()
	if n > 1<<31-1 {
		r.fail(fmt.Errorf("count %d is out of range", n))
		return 0
	}
	return int(n)
}

func (r *reader) bytes() []byte {
	n := r.int()
	if n > len(r.data) {
		r.fail(errTruncated)
		return nil
	}
	b := r.data[:n:n]
	r.data = r.data[n:]
	return b
}

func appendInt(buf []byte, n int) []byte { return binary.AppendUvarint(buf, uint64(n)) }

func appendBytes[T string | []byte](buf []byte, b T) []byte {
	return append(appendInt(buf, len(b)), b...)
}
