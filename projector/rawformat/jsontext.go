package rawformat

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The letters of JSON's short escapes, and the bytes that they stand for.
const (
	escapeLetters = `"\bfnrt/`
	escapeValues  = "\"\\\b\f\n\r\t/"
)

// appendEscaped appends text as the inside of a JSON string. It goes by bytes,
// so that a character divided between two calls comes through unharmed.
func appendEscaped(dst, text []byte) []byte {
	const hex = "0123456789abcdef"
	for _, b := range text {
		if b >= ' ' && b != '"' && b != '\\' {
			dst = append(dst, b)
		} else if i := strings.IndexByte(escapeValues, b); i >= 0 {
			dst = append(dst, '\\', escapeLetters[i])
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[b>>4], hex[b&0xf])
		}
	}
	return dst
}

// unescape decodes the escape that text begins with and returns its length, or
// 0 if it takes more text to tell. What is no escape stays as written.
func unescape(text []byte) (decoded []byte, n int) {
	if len(text) < 2 {
		return nil, 0
	}
	if i := strings.IndexByte(escapeLetters, text[1]); i >= 0 {
		return []byte{escapeValues[i]}, 2
	}
	const size = len(`\u0000`)
	first, n := codeUnit(text)
	switch {
	case n == len(text) && n < size:
		return nil, 0
	case n < size:
		return text[:1], 1
	case !utf16.IsSurrogate(first):
		return utf8.AppendRune(nil, first), size
	}
	second, n := codeUnit(text[size:])
	if n == len(text)-size && n < size {
		return nil, 0
	}
	if r := utf16.DecodeRune(first, second); r != utf8.RuneError {
		return utf8.AppendRune(nil, r), 2 * size
	}
	return text[:size], size
}

// codeUnit returns how many bytes of text fit the pattern \uXXXX, and its value
// if all six do.
func codeUnit(text []byte) (unit rune, n int) {
	for ; n < 6; n++ {
		switch {
		case n == len(text), n < 2 && text[n] != `\u`[n]:
			return 0, n
		case n >= 2:
			digit, err := strconv.ParseUint(string(text[n:n+1]), 16, 8)
			if err != nil {
				return 0, n
			}
			unit = unit<<4 | rune(digit)
		}
	}
	return unit, n
}

// unfinishedJSON reports whether text is the start of a JSON value but not all of it.
func unfinishedJSON(text []byte) bool {
	err := json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage))
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}
