package derender

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"respool/events"
	"respool/internal/chatstream"
)

// A capture is what an engine sent.
type capture struct {
	deltas []events.Delta
	// closed is one of the events.Close constants.
	closed string
}

func readCapture(r io.Reader) (*capture, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, fmt.Errorf("read the capture: %w", err)
	}
	// A saved file may start with a byte order mark, or with blank lines.
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("read the capture: %w", err)
	}
	data = bytes.TrimLeft(data, " \t\r\n")
	if bytes.HasPrefix(data, []byte("[")) {
		return readIDList(data)
	}
	var c capture
	c.closed = chatstream.Read(bytes.NewReader(data), func(delta events.Delta) { c.deltas = append(c.deltas, delta) })
	// A stream that was cut before its first token is a failed generation. Any other file is a mistake.
	if len(c.deltas) == 0 && !isEmptyStream(data, c.closed) {
		return nil, notACapture()
	}
	return &c, nil
}

// readIDList reads a JSON array of token ids, as a whole stream that has no finish reason.
func readIDList(data []byte) (*capture, error) {
	var ids []int
	if err := json.Unmarshal(data, &ids); err != nil || len(ids) == 0 {
		return nil, notACapture()
	}
	return &capture{deltas: []events.Delta{{Kind: events.KindText, TokenIDs: ids}}, closed: events.CloseDone}, nil
}

func notACapture() error {
	return events.Invalid("capture", "The capture holds no chunk of a /v1/chat/completions or /v1/completions stream.")
}

// isEmptyStream reports whether a capture with no deltas is an engine's stream all the
// same: it has the start of a chunk, or nothing but [DONE].
func isEmptyStream(data []byte, closed string) bool {
	if bytes.Contains(data, []byte(`"choices"`)) {
		return true
	}
	return closed == events.CloseDone && bytes.Count(data, []byte("data:")) == 1
}
