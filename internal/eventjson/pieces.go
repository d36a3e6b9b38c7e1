package eventjson

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"iter"
	"strconv"
	"unicode/utf8"
)

// A Piece is part of a document. Exactly one field is set.
type Piece struct {
	JSON []byte
	// Text is the content of a JSON string, not yet escaped and without its quotes.
	Text string
}

// Pieces is a document whose long strings have not been copied into it. A response's last events
// repeat its output four times, and as pieces they all share the one copy that the fold has.
type Pieces []Piece

const (
	// piecesFrom is how many bytes of strings a document may have before further ones are left out of its JSON.
	piecesFrom = 256 << 10
	// shortestText is the least length of a string that becomes a piece.
	shortestText = 1 << 10
	// chunkBytes is how much text is escaped at a time.
	chunkBytes = 256 << 10
)

// usualMarker surrounds the number that stands in for a long string. It reaches no result.
const usualMarker = "@long-text@"

// longTexts gathers the strings that one document leaves out.
type longTexts struct {
	marker    string
	seenBytes int
	texts     []string
}

// standIn returns what to encode in place of a string, which is the string itself unless it becomes a piece.
func (l Layout) standIn(text string) string {
	if l.long == nil {
		return text
	}
	l.long.seenBytes += len(text)
	if l.long.seenBytes < piecesFrom || len(text) < shortestText {
		return text
	}
	l.long.texts = append(l.long.texts, text)
	return l.long.marker + strconv.Itoa(len(l.long.texts)-1) + l.long.marker
}

func (l Layout) optionalStandIn(text *string) *string {
	if text == nil || l.long == nil {
		return text
	}
	return new(l.standIn(*text))
}

// wholeOrPieces returns the document that encode writes: whole, or in pieces if it has long strings.
func (l Layout) wholeOrPieces(encode func(Layout) []byte) (whole []byte, pieces Pieces) {
	l.long = &longTexts{marker: usualMarker}
	document := encode(l)
	if len(l.long.texts) == 0 {
		return document, nil
	}
	if bytes.Count(document, []byte(usualMarker)) != 2*len(l.long.texts) {
		// A user's text contains the marker. No text can contain the hash of a document that it is in.
		hash := sha256.Sum256(document)
		l.long = &longTexts{marker: hex.EncodeToString(hash[:])}
		document = encode(l)
	}
	t := l.long
	// The parts are JSON and the numbers of texts, in turn.
	for i, part := range bytes.Split(document, []byte(t.marker)) {
		if i%2 == 0 {
			pieces = append(pieces, Piece{JSON: part})
			continue
		}
		number, _ := strconv.Atoi(string(part)) // standIn wrote it
		pieces = append(pieces, Piece{Text: t.texts[number]})
	}
	return nil, pieces
}

// Chunks returns the document's bytes, a part at a time. Each part is valid only until the next.
func (p Pieces) Chunks() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var quoted bytes.Buffer
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(false)
		for _, piece := range p {
			if len(piece.JSON) > 0 && !yield(piece.JSON) {
				return
			}
			for rest := piece.Text; rest != ""; {
				cut := chunkEnd(rest)
				quoted.Reset()
				_ = encoder.Encode(rest[:cut]) // a string always encodes
				rest = rest[cut:]
				if !yield(quoted.Bytes()[len(`"`) : quoted.Len()-len("\"\n")]) {
					return
				}
			}
		}
	}
}

// chunkEnd returns the length of a text's first chunk, which splits no character.
func chunkEnd(text string) int {
	if len(text) <= chunkBytes {
		return len(text)
	}
	for cut := chunkBytes; cut > chunkBytes-utf8.UTFMax; cut-- {
		if utf8.RuneStart(text[cut]) {
			return cut
		}
	}
	return chunkBytes // the byte there is part of no valid character
}

// Len returns the document's length. It takes as long as encoding it does.
func (p Pieces) Len() int {
	length := 0
	for chunk := range p.Chunks() {
		length += len(chunk)
	}
	return length
}

// Join returns the whole document.
func (p Pieces) Join() []byte {
	document := make([]byte, 0, p.Len())
	for chunk := range p.Chunks() {
		document = append(document, chunk...)
	}
	return document
}

// Equal reports whether the pieces make this document.
func (p Pieces) Equal(document []byte) bool {
	for chunk := range p.Chunks() {
		if !bytes.HasPrefix(document, chunk) {
			return false
		}
		document = document[len(chunk):]
	}
	return len(document) == 0
}
