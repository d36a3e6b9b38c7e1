package rawformat

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// bareValue writes one unquoted value as JSON. It buffers the text while that
// may yet be of a type the schema accepts, and streams it once it is a string.
type bareValue struct {
	*Parser
	accepts accepted
	// padded says that the format puts a newline on each side of the value.
	padded bool

	begun bool
	// newline is a trailing newline, which is padding if the value ends there.
	newline  bool
	isString bool
	buffered []byte
	// start is the first few bytes of buffered that are not whitespace.
	start []byte
}

func (v *bareValue) write(text []byte) {
	if len(text) == 0 {
		return
	}
	if !v.padded {
		v.add(text)
		return
	}
	if v.newline {
		v.add([]byte("\n"))
	}
	if !v.begun && text[0] == '\n' {
		text = text[1:]
	}
	v.begun = true
	text, v.newline = bytes.CutSuffix(text, []byte("\n"))
	v.add(text)
}

func (v *bareValue) add(text []byte) {
	for len(text) > 0 && !v.isString {
		b := text[0]
		text = text[1:]
		v.buffered = append(v.buffered, b)
		if !isSpace(b) && len(v.start) <= len("false") {
			v.start = append(v.start, b)
		}
		if !v.mayBeTyped(b) {
			v.beginString()
		}
	}
	v.writeEscaped(text)
}

// mayBeTyped reports whether the value may be other than a string, given that it ends in b.
func (v *bareValue) mayBeTyped(b byte) bool {
	if isSpace(b) {
		return v.accepts.types&^typeString != 0
	}
	t := typeStartedBy(v.start[0]) & v.accepts.types
	switch {
	case t&(typeInteger|typeNumber) != 0:
		return strings.IndexByte("0123456789+-.eE", b) >= 0
	case t&(typeBoolean|typeNull) != 0:
		start := strings.ToLower(string(v.start))
		return slices.ContainsFunc([]string{"true", "false", "null", "none"}, func(literal string) bool {
			return strings.HasPrefix(literal, start)
		})
	default:
		return t&(typeArray|typeObject) != 0
	}
}

func (v *bareValue) beginString() {
	v.isString = true
	v.writeSyntax(`"`)
	v.writeEscaped(v.buffered)
}

// end writes the rest of a value that the model finished.
func (v *bareValue) end() {
	if !v.isString {
		if typed, ok := v.typed(); ok {
			v.writeArguments(typed)
			return
		}
		v.beginString()
	}
	v.writeSyntax(`"`)
}

// cut writes what there is of a value that the model did not finish.
func (v *bareValue) cut() {
	if text := bytes.Trim(v.buffered, whitespace); !v.isString && (json.Valid(text) || unfinishedJSON(text)) {
		v.writeArguments(text)
		return
	}
	if !v.isString {
		v.beginString()
	}
	if v.newline {
		v.writeEscaped([]byte("\n"))
	}
}

// typed returns the buffered text as JSON, if it is of an accepted type.
func (v *bareValue) typed() ([]byte, bool) {
	text := bytes.Trim(v.buffered, whitespace)
	if len(text) == 0 || slices.Contains(v.accepts.strings, string(text)) {
		return nil, false
	}
	t := typeStartedBy(text[0]) & v.accepts.types
	if t&(typeBoolean|typeNull) != 0 && v.accepts.types&typeString == 0 {
		// The chat template prints Python's True, False and None, and the model
		// copies it. Where a string would do, those words are left alone.
		text = bytes.ToLower(text)
		if string(text) == "none" {
			text = []byte("null")
		}
	}
	if v.repair && t&(typeArray|typeObject) != 0 && v.accepts.types&typeString == 0 && !json.Valid(text) {
		text = pythonAsJSON(text)
	}
	return text, t != 0 && json.Valid(text) && (t != typeInteger || isWhole(string(text)))
}

// isWhole reports whether a JSON number has no fractional part. It goes by the
// digits, since the number may be too large for any machine type.
func isWhole(number string) bool {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(number), "e")
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(mantissa, "-"), ".")
	digits := strings.TrimRight(whole+fraction, "0")
	// An absent exponent parses as 0 and a huge one as the nearest limit.
	shift, _ := strconv.ParseInt(exponent, 10, 64)
	return digits == "" || int64(len(digits)-len(whole)) <= shift
}
