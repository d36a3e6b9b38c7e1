package gguf

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/x448/float16"
)

// maxHeader is the format's own limit.
const maxHeader = 100_000_000

// IsWeights reports whether a file name is one that transformers uses for a
// model's weights. Folders often contain other safetensors beside them.
func IsWeights(name string) bool {
	return name == "model.safetensors" || (strings.HasPrefix(name, "model-") && strings.HasSuffix(name, ".safetensors"))
}

// safetensor is a vector or matrix in an open safetensors file.
type safetensor struct {
	Type    string   `json:"dtype"`
	Shape   []int    `json:"shape"`
	Offsets [2]int64 `json:"data_offsets"`

	data *io.SectionReader
}

func (t safetensor) columns() int { return t.Shape[len(t.Shape)-1] }

func (t safetensor) rows() int {
	if len(t.Shape) == 1 {
		return 1
	}
	return t.Shape[0]
}

// width is the size of a value in bytes, or zero for a type that is not read.
func (t safetensor) width() int {
	switch t.Type {
	case "F32":
		return 4
	case "F16", "BF16":
		return 2
	}
	return 0
}

// rowReader returns a function whose result is valid until it is called again.
func (t safetensor) rowReader() func(row int) ([]float32, error) {
	raw, values := make([]byte, t.columns()*t.width()), make([]float32, t.columns())
	return func(row int) ([]float32, error) {
		if _, err := t.data.ReadAt(raw, int64(row)*int64(len(raw))); err != nil {
			return nil, err
		}
		switch t.Type {
		case "F32":
			for i := range values {
				values[i] = math.Float32frombits(le.Uint32(raw[4*i:]))
			}
		case "F16":
			for i := range values {
				values[i] = float16.Frombits(le.Uint16(raw[2*i:])).Float32()
			}
		case "BF16":
			for i := range values {
				values[i] = math.Float32frombits(uint32(le.Uint16(raw[2*i:])) << 16)
			}
		}
		return values, nil
	}
}

// weights is every tensor of a model, from however many files.
type weights struct {
	files   []*os.File
	tensors map[string]safetensor
}

func openWeights(dir string) (*weights, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	w := &weights{tensors: map[string]safetensor{}}
	for _, entry := range entries {
		if !IsWeights(entry.Name()) {
			continue
		}
		if err := w.add(filepath.Join(dir, entry.Name())); err != nil {
			w.close()
			return nil, fmt.Errorf("read %s: %w", entry.Name(), err)
		}
	}
	if len(w.files) == 0 {
		return nil, unsupported("it has no model.safetensors")
	}
	return w, nil
}

func (w *weights) close() {
	for _, f := range w.files {
		_ = f.Close()
	}
}

func (w *weights) add(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	w.files = append(w.files, f)
	info, err := f.Stat()
	if err != nil {
		return err
	}
	var prefix [8]byte
	if _, err := io.ReadFull(f, prefix[:]); err != nil || le.Uint64(prefix[:]) > maxHeader {
		return errors.New("not a safetensors file")
	}
	length := int64(le.Uint64(prefix[:]))
	var header map[string]safetensor
	if err := json.NewDecoder(io.LimitReader(f, length)).Decode(&header); err != nil {
		return fmt.Errorf("not a safetensors file: %w", err)
	}
	delete(header, "__metadata__")

	start := int64(len(prefix)) + length
	for name, t := range header {
		if t.width() == 0 || len(t.Shape) < 1 || len(t.Shape) > 2 {
			return unsupported("tensor %s is %s of shape %v", name, t.Type, t.Shape)
		}
		from, to := t.Offsets[0], t.Offsets[1]
		// Floats, so that absurd extents cannot overflow into a match.
		size := float64(t.rows()) * float64(t.columns()) * float64(t.width())
		if t.rows() < 1 || t.columns() < 1 || from < 0 || to < from || to > info.Size()-start || size != float64(to-from) {
			return fmt.Errorf("tensor %s is cut short or corrupt", name)
		}
		t.data = io.NewSectionReader(f, start+from, to-from)
		w.tensors[name] = t
	}
	return nil
}
