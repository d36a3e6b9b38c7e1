// Package chatstream decodes an engine's reply on /v1/chat/completions or
// /v1/completions into raw deltas. A worker reads live replies with it, and
// derender reads captured ones. It makes no request and decides no status.
package chatstream

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"respool/events"
	"respool/internal/sse"
)

// Read emits the raw deltas of an engine's reply, and returns how it closed, as
// one of the events.Close constants. The reply is a stream of server-sent events,
// or the plain JSON of an engine that would not stream.
func Read(body io.Reader, emit func(events.Delta)) string {
	text := transform.NewReader(body, unicode.BOMOverride(transform.Nop))
	// This buffer is only for the peek, so it has the least size that bufio allows.
	buffered := bufio.NewReaderSize(text, 16)
	if first, err := buffered.Peek(1); err == nil && first[0] == '{' {
		return readDocuments(buffered, emit)
	}
	return readEvents(buffered, emit)
}

func readEvents(body io.Reader, emit func(events.Delta)) string {
	var (
		stream     = sse.NewReader(body)
		chunks     chunkDecoder
		surrogates surrogateJoiner
	)
	// Once the model has produced output, an error cannot be a refusal of the request.
	relay := func(d events.Delta) {
		if d.Kind == events.KindRefused && chunks.sawOutput {
			d = ErrorDelta(d.Problem.Message)
		}
		emit(d)
	}
	for {
		event, err := stream.Next()
		if err != nil {
			return closeReason(err)
		}
		data := bytes.TrimSpace(event.Data)
		switch {
		case string(data) == sse.Done:
			return events.CloseDone
		case event.Name == "error":
			relay(ParseError(0, data).Delta())
		case event.Name == "ping" || event.Name == "keepalive" || !bytes.ContainsRune(data, '{'):
			// A heartbeat.
		default:
			chunks.decode(surrogates.rejoin(data), relay)
		}
	}
}

func readDocuments(body io.Reader, emit func(events.Delta)) string {
	decoder := json.NewDecoder(io.LimitReader(body, sse.MaxEvent))
	for {
		var document json.RawMessage
		if err := decoder.Decode(&document); err != nil {
			return closeReason(err)
		}
		decodeChunk(document, false, emit)
	}
}

func closeReason(err error) string {
	if errors.Is(err, io.EOF) {
		return events.CloseEOF
	}
	return events.CloseBroken
}
