// Package jsondiff finds the first place where two JSON texts or two strings
// differ, and shortens both sides to that place.
package jsondiff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// Absent stands for a side that has no value.
const Absent = "(none)"

const (
	// lead is how many bytes an excerpt keeps before a difference.
	lead = 24
	// width is about how many bytes an excerpt has in all.
	width = 80
)

// First returns the path of a difference, and the value there on each side. Texts
// that are not JSON, or that differ only in spelling, are compared as strings.
func First(a, b []byte) (path, left, right string) {
	for {
		step, x, y, found := descend(a, b)
		if !found {
			left, right = Excerpts(string(a), string(b))
			return strings.TrimPrefix(path, "."), orAbsent(left), orAbsent(right)
		}
		path += step
		a, b = x, y
	}
}

func orAbsent(text string) string {
	if text == "" {
		return Absent
	}
	return text
}

// descend finds the first field or element in which two objects or two arrays differ.
// It returns the step of the path to that, and its value on each side.
func descend(a, b []byte) (step string, x, y []byte, found bool) {
	var objectA, objectB map[string]json.RawMessage
	if json.Unmarshal(a, &objectA) == nil && json.Unmarshal(b, &objectB) == nil && objectA != nil && objectB != nil {
		// A status is what an audit is about, and explains most other differences.
		keys := slices.Concat([]string{"status", "type"}, slices.Sorted(maps.Keys(objectA)), slices.Sorted(maps.Keys(objectB)))
		for _, key := range keys {
			if !bytes.Equal(objectA[key], objectB[key]) {
				return "." + key, objectA[key], objectB[key], true
			}
		}
	}
	var listA, listB []json.RawMessage
	if json.Unmarshal(a, &listA) == nil && json.Unmarshal(b, &listB) == nil && listA != nil && listB != nil {
		length := max(len(listA), len(listB))
		listA = append(listA, make([]json.RawMessage, length-len(listA))...)
		listB = append(listB, make([]json.RawMessage, length-len(listB))...)
		for i := range length {
			if !bytes.Equal(listA[i], listB[i]) {
				return fmt.Sprintf("[%d]", i), listA[i], listB[i], true
			}
		}
	}
	return "", nil, nil, false
}

// Excerpts shortens two strings to the part around their first difference.
func Excerpts(a, b string) (left, right string) {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if max(len(a), len(b)) <= width {
		return a, b
	}
	return excerpt(a, same-lead), excerpt(b, same-lead)
}

// Head shortens a string to its start.
func Head(text string) string { return excerpt(text, 0) }

// Tail shortens a string to its end.
func Tail(text string) string { return excerpt(text, len(text)-width) }

func excerpt(text string, from int) string {
	boundary := func(at int) int {
		at = min(max(at, 0), len(text))
		for at > 0 && at < len(text) && !utf8.RuneStart(text[at]) {
			at--
		}
		return at
	}
	start, end := boundary(from), boundary(max(from, 0)+width)
	part := text[start:end]
	if start > 0 {
		part = "…" + part
	}
	if end < len(text) {
		part += "…"
	}
	return part
}
