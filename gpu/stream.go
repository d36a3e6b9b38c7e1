package gpu

import (
	"io"

	"respool/events"
	"respool/internal/chatstream"
)

// ReadStream emits the raw deltas of an engine's reply, and returns how it
// closed, as one of the events.Close constants. The reply is a stream, or the
// plain JSON of an engine that would not stream.
func ReadStream(body io.Reader, emit func(events.Delta)) string { return chatstream.Read(body, emit) }

// GuessRaw returns the state in which a stream of raw text starts, for when the
// text that the chat template rendered cannot be seen.
func GuessRaw(format string, prompt *events.Prompt) events.Raw {
	return chatstream.GuessRaw(format, prompt)
}
