package worker

import (
	"unicode/utf8"

	"respool/events"
)

// maxPiece keeps every delta well within one NATS message.
const maxPiece = 32 << 10

// appendPieces encodes a delta, as several if it is large. Joined again, they
// say the same.
func appendPieces(pieces [][]byte, d events.Delta) [][]byte {
	if len(d.Text) <= maxPiece {
		encoded := d.Append(make([]byte, 0, len(d.Text)+4))
		if len(encoded) <= maxPiece || len(d.Logprobs) < 2 {
			return append(pieces, encoded)
		}
		// Logprobs go first: the fold holds them for the text that follows.
		half := len(d.Logprobs) / 2
		pieces = appendPieces(pieces, events.Delta{Kind: d.Kind, Logprobs: d.Logprobs[:half]})
		d.Logprobs = d.Logprobs[half:]
		return appendPieces(pieces, d)
	}
	for text := d.Text; text != ""; {
		cut := min(len(text), maxPiece)
		for cut < len(text) && cut > maxPiece-utf8.UTFMax && !utf8.RuneStart(text[cut]) {
			cut--
		}
		d.Text, text = text[:cut], text[cut:]
		pieces = appendPieces(pieces, d)
		d.Logprobs = nil
		if d.Call != nil {
			d.Call = &events.CallHead{Index: d.Call.Index, ID: d.Call.ID}
		}
	}
	return pieces
}
