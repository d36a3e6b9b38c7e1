package gpu

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"respool/events"
	"respool/internal/sse"
)

// ReadStream emits the raw deltas of an engine's reply, and reports how it
// closed, as one of the events.Close constants. The reply is a stream, or the
// plain JSON of an engine that would not stream.
func ReadStream(body io.Reader, emit func(events.Delta)) string {
	buffered := bufio.NewReaderSize(body, 16)
	if head, _ := buffered.Peek(3); bytes.Equal(head, []byte("\xef\xbb\xbf")) {
		_, _ = buffered.Discard(3)
	}
	if head, _ := buffered.Peek(1); bytes.Equal(head, []byte("{")) {
		return readDocuments(buffered, emit)
	}
	stream := sse.NewReader(buffered)
	var chunks mould
	for {
		event, err := stream.Next()
		switch {
		case err != nil:
			return closing(err)
		case string(bytes.TrimSpace(event.Data)) == sse.Done:
			return events.CloseDone
		case event.Name == "error":
			emit(newStatusError(0, event.Data).delta())
		case event.Name != "ping" && event.Name != "keepalive":
			chunks.decode(event.Data, emit)
		}
	}
}

func readDocuments(body io.Reader, emit func(events.Delta)) string {
	decoder := json.NewDecoder(io.LimitReader(body, sse.MaxEvent))
	for {
		var document json.RawMessage
		if err := decoder.Decode(&document); err != nil {
			return closing(err)
		}
		decodeChunk(document, emit)
	}
}

func closing(err error) string {
	if errors.Is(err, io.EOF) {
		return events.CloseEOF
	}
	return events.CloseBroken
}
