package gguf

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
)

// maxName bounds the strings that are kept, so that a corrupt length allocates
// little.
const maxName = 1 << 16

// ContextLength returns the number of tokens that the model was trained on.
func ContextLength(path string) (int, error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	n, err := contextLength(&reader{in: bufio.NewReader(f)})
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", path, err)
	}
	return n, nil
}

func contextLength(r *reader) (int, error) {
	signature := string(r.bytes(len(magic)))
	fileVersion := r.uint(4)
	if signature != magic || fileVersion < 2 {
		return 0, errors.New("not a GGUF file")
	}
	r.uint(8) // the number of tensors
	var architecture string
	numbers := map[string]uint64{}
	entries := r.uint(8)
	for left := entries; left > 0 && r.err == nil; left-- {
		key := r.name()
		t := valueType(r.uint(4))
		switch {
		case key == "general.architecture" && t == typeString:
			architecture = r.name()
		case t == typeUint32 || t == typeInt32 || t == typeUint64 || t == typeInt64:
			numbers[key] = r.uint(t.width())
		default:
			r.skip(t)
		}
		if n := numbers[architecture+".context_length"]; n > 0 && r.err == nil {
			return int(min(n, math.MaxInt32)), nil
		}
	}
	if r.err != nil {
		return 0, r.err
	}
	return 0, errors.New("it states no context length")
}

// reader yields zeros after its first error.
type reader struct {
	in  *bufio.Reader
	err error
}

func (r *reader) bytes(n int) []byte {
	b := make([]byte, n)
	if r.err == nil {
		_, r.err = io.ReadFull(r.in, b)
	}
	return b
}

func (r *reader) uint(width int) uint64 {
	var b [8]byte
	copy(b[:], r.bytes(width))
	return binary.LittleEndian.Uint64(b[:])
}

func (r *reader) name() string {
	n := r.uint(8)
	if n > maxName {
		r.err = fmt.Errorf("a name of %d bytes", n)
		return ""
	}
	return string(r.bytes(int(n)))
}

func (r *reader) skip(t valueType) {
	count := uint64(1)
	if t == typeArray {
		t = valueType(r.uint(4))
		count = r.uint(8)
	}
	for ; count > 0 && r.err == nil; count-- {
		n := uint64(t.width())
		if t == typeString {
			n = r.uint(8)
		} else if n == 0 {
			r.err = fmt.Errorf("a value of unknown type %d", t)
		}
		if r.err == nil {
			_, r.err = r.in.Discard(int(min(n, math.MaxInt32)))
		}
	}
}
