package uplink

import (
	"unicode/utf8"

	"respool/events"
)

// maxPiece keeps every delta well within one NATS message.
const maxPiece = 32 << 10

// AppendPieces encodes a delta for Run.Append. A large delta becomes several
// smaller ones, which the fold joins to the same text and logprobs.
func AppendPieces(pieces [][]byte, delta events.Delta) [][]byte {
	if len(delta.Text) > maxPiece {
		return appendTextInParts(pieces, delta)
	}
	encoded := delta.Append(make([]byte, 0, len(delta.Text)+4))
	if len(encoded) <= maxPiece || len(delta.Logprobs) < 2 {
		return append(pieces, encoded)
	}
	// Logprobs go first: the fold buffers them for the text that follows.
	half := len(delta.Logprobs) / 2
	pieces = AppendPieces(pieces, events.Delta{Kind: delta.Kind, Logprobs: delta.Logprobs[:half]})
	delta.Logprobs = delta.Logprobs[half:]
	return AppendPieces(pieces, delta)
}

func appendTextInParts(pieces [][]byte, delta events.Delta) [][]byte {
	rest := delta.Text
	for rest != "" {
		cut := cutBetweenCharacters(rest)
		delta.Text, rest = rest[:cut], rest[cut:]
		pieces = AppendPieces(pieces, delta)
		// Only the first part has the logprobs, the token ids and a call's name.
		delta.Logprobs, delta.TokenIDs = nil, nil
		if delta.Call != nil {
			delta.Call = &events.CallHead{Index: delta.Call.Index, ID: delta.Call.ID}
		}
	}
	return pieces
}

// cutBetweenCharacters returns the length of the longest start of text that fits in a piece and splits no character.
func cutBetweenCharacters(text string) int {
	if len(text) <= maxPiece {
		return len(text)
	}
	cut := maxPiece
	for cut > maxPiece-utf8.UTFMax && !utf8.RuneStart(text[cut]) {
		cut--
	}
	return cut
}
