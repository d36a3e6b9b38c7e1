package gpu

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"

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
	var (
		chunks mould
		halves surrogates
	)
	// Once the model has begun, no error is a refusal of the request.
	relay := func(d events.Delta) {
		if d.Kind == events.KindRefused && chunks.begun {
			d = errorDelta(d.Problem.Message)
		}
		emit(d)
	}
	for {
		event, err := stream.Next()
		switch data := bytes.TrimSpace(event.Data); {
		case err != nil:
			return closing(err)
		case string(data) == sse.Done:
			return events.CloseDone
		case event.Name == "error":
			relay(newStatusError(0, data).delta())
		case event.Name != "ping" && event.Name != "keepalive" && bytes.ContainsRune(data, '{'):
			chunks.decode(halves.rejoin(data), relay)
		}
	}
}

var (
	endsInHighHalf  = regexp.MustCompile(`((?:^|[^\\])(?:\\\\)*)(\\u[dD][89abAB][[:xdigit:]]{2})"`)
	startsInLowHalf = regexp.MustCompile(`(:\s*")(\\u[dD][c-fC-F][[:xdigit:]]{2})`)
)

// surrogates holds the first half of a character that an engine whose strings
// are UTF-16 split between two chunks.
type surrogates struct{ high string }

func (s *surrogates) rejoin(data []byte) []byte {
	if !bytes.Contains(data, []byte(`\u`)) {
		return data
	}
	if s.high != "" {
		data, s.high = startsInLowHalf.ReplaceAll(data, []byte("${1}"+s.high+"${2}")), ""
	}
	// Cheaper than the pattern, on the many chunks that are merely not ASCII.
	if !bytes.Contains(data, []byte(`\ud`)) && !bytes.Contains(data, []byte(`\uD`)) {
		return data
	}
	if match := endsInHighHalf.FindSubmatch(data); match != nil {
		data, s.high = endsInHighHalf.ReplaceAll(data, []byte(`${1}"`)), string(match[2])
	}
	return data
}

func readDocuments(body io.Reader, emit func(events.Delta)) string {
	decoder := json.NewDecoder(io.LimitReader(body, sse.MaxEvent))
	for {
		var document json.RawMessage
		if err := decoder.Decode(&document); err != nil {
			return closing(err)
		}
		decodeChunk(document, false, emit)
	}
}

func closing(err error) string {
	if errors.Is(err, io.EOF) {
		return events.CloseEOF
	}
	return events.CloseBroken
}
