package child

import (
	"strings"
	"sync"
)

const (
	tailBytes = 8 << 10
	tailLines = 20
)

// Tail keeps the end of a program's output, in bounded memory. The zero value
// is ready, and safe for concurrent use.
type Tail struct {
	mu  sync.Mutex
	buf []byte
}

// Write never fails.
func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.buf = append(t.buf, p[max(0, len(p)-tailBytes):]...)
	if extra := len(t.buf) - tailBytes; extra > 0 {
		t.buf = append(t.buf[:0], t.buf[extra:]...)
	}
	return len(p), nil
}

// String returns the last lines, indented for quoting in an error.
func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	lines := strings.FieldsFunc(strings.ToValidUTF8(string(t.buf), ""), func(r rune) bool {
		return r == '\n' || r == '\r'
	})
	if len(lines) == 0 {
		return "    (no output)"
	}
	return "    " + strings.Join(lines[max(0, len(lines)-tailLines):], "\n    ")
}
