package chatstream

import (
	"bytes"
	"regexp"
)

var (
	// A JSON string that ends in the escape of a high surrogate, and one that starts with that of a low one.
	endsInHighHalf  = regexp.MustCompile(`((?:^|[^\\])(?:\\\\)*)(\\u[dD][89abAB][[:xdigit:]]{2})"`)
	startsInLowHalf = regexp.MustCompile(`(:\s*")(\\u[dD][c-fC-F][[:xdigit:]]{2})`)
	// Strings are matched too, so that a "NaN" inside one is skipped.
	stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)
)

// A surrogateJoiner repairs a character that an engine with UTF-16 strings split
// between two chunks. It moves the first half to the start of the next chunk's text.
type surrogateJoiner struct {
	// high is the escape that was removed from the previous chunk, if any.
	high string
}

func (s *surrogateJoiner) rejoin(data []byte) []byte {
	if !bytes.Contains(data, []byte(`\u`)) {
		return data
	}
	if s.high != "" {
		data = startsInLowHalf.ReplaceAll(data, []byte("${1}"+s.high+"${2}"))
		s.high = ""
	}
	// Many chunks have escapes but no surrogate, and this test is cheaper than the pattern.
	if !bytes.Contains(data, []byte(`\ud`)) && !bytes.Contains(data, []byte(`\uD`)) {
		return data
	}
	if match := endsInHighHalf.FindSubmatch(data); match != nil {
		s.high = string(match[2])
		data = endsInHighHalf.ReplaceAll(data, []byte(`${1}"`))
	}
	return data
}

// nullNonFinite replaces NaN and Infinity, which Python writes and JSON lacks, with null.
func nullNonFinite(data []byte) []byte {
	return stringOrNonFinite.ReplaceAllFunc(data, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte("null")
	})
}
